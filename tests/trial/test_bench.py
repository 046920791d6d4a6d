"""The benchmark's mosaic, whose outlines must hold exactly the pictures that it was given."""

import pytest

from tests.inference.blobs import draw_blobs
from tests.trial.fields import count
from wheatedge.bench.mosaic_field import write_field


def test_each_turned_plot_holds_its_own_picture(tmp_path):
    pictures, boxes = zip(*(draw_blobs(240, 480, spacing=s) for s in (2, 3, 4)), strict=True)
    outlines = write_field(tmp_path / "field.tif", pictures, 3000, 27, 1)
    rows = count(tmp_path / "field.tif", outlines).plots
    assert [row["count"] for row in rows] == [*map(len, boxes)]
    assert [row["area_m2"] for row in rows] == pytest.approx([0.24 * 0.48] * 3, rel=0.005)
