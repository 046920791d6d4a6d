"""Plots' densities and groups' means, against pandas and the jackknife."""

import numpy as np
import pandas
import pytest

from wheatedge.trial.table import Subsample, mean_rows, plot_row


def row(*samples, plot="1", is_mosaic=False, **facts):
    return plot_row(plot, facts, [Subsample(*sample) for sample in samples], [], is_mosaic)


def test_a_photo_with_no_count_adds_neither_heads_nor_area():
    found = row(
        (50, 0.5), (59, 0.5, ["soft (very)"]), (None, 0.5, ["no count"]), (None, None, ["no count"])
    )
    assert found == {
        "plot": "1",
        "photos": 2,
        "count": 109,
        "area_m2": 1,
        "heads_per_m2": 109,
        "heads_per_m2_se": pandas.Series([100, 118]).sem(),
        "check": "soft (1 of 4 photos); no count (2 of 4 photos)",
    }


def test_what_is_not_known_is_empty():
    assert row((5, 0.5))["heads_per_m2_se"] is None
    assert row((5, 0.5), (6, 0.5), is_mosaic=True)["heads_per_m2_se"] is None
    assert row()["count"] is row((None, 1))["count"] is None
    assert row((5, None), (6, None))["heads_per_m2"] is None
    mixed = row((5, 0.5), (6, None))
    assert (mixed["heads_per_m2"], mixed["check"]) == (None, "no known area (1 of 2 photos)")


def test_the_error_of_unequal_photos_is_the_jackknifes():
    rng = np.random.default_rng(0)
    areas = rng.uniform(0.1, 0.6, 60)
    heads = rng.poisson(400 * areas)
    without_each = (heads.sum() - heads) / (areas.sum() - areas)
    found = row(*zip(heads.tolist(), areas.tolist(), strict=True))
    assert found["heads_per_m2_se"] == pytest.approx(without_each.std() * 59**0.5, rel=0.02)


@pytest.mark.parametrize(("area", "name"), [(0.25, "heads_per_m2"), (None, "heads_per_photo")])
def test_means_are_those_of_pandas(area, name):
    rng = np.random.default_rng(1)
    rows = [
        row(
            *((int(count), area) for count in rng.poisson(80, rng.integers(4))),
            genotype=str(rng.choice(["a", "A", "b", "c"])),
            nitrogen=str(rng.integers(2)),
        )
        for _ in range(80)
    ]
    plots = pandas.DataFrame(rows)
    values = plots["count"] / plots["photos"] / (area or 1)
    groups = values.groupby([plots.genotype.str.lower(), plots.nitrogen], sort=False)
    means = pandas.DataFrame(mean_rows(rows, ["genotype", "nitrogen"]))
    expected = groups.agg(["count", "mean", "sem"])
    np.testing.assert_allclose(means[["n", name, f"{name}_se"]], expected, atol=0.006)


def test_a_nitrogen_column_called_n_is_not_lost_to_the_number_of_plots():
    means = mean_rows([row((5, 1), n="120"), row((7, 1), n="120"), row((2, 1), n="0")], ["n"])
    assert [(mean["n_book"], mean["n"], mean["heads_per_m2"]) for mean in means] == [
        ("120", 2, 6),
        ("0", 1, 2),
    ]
