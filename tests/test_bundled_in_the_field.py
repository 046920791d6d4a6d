"""The bundled model, with no options, on photos that are unlike its training photos."""

import re
from pathlib import Path

import cv2
import pytest

import wheatedge
from wheatedge.bench.count_scale import variants
from wheatedge.data.images import read_image

MAKEFILE = Path(wheatedge.__file__).parents[1] / "Makefile"


@pytest.fixture(scope="module")
def detector():
    return wheatedge.Detector(photos=12)


@pytest.fixture(scope="module")
def counts(detector, real_data):
    """Of twelve val images, two from each site, as they are and in each variant."""
    samples = wheatedge.load_dataset(real_data / "gwhd").split("val").samples
    samples = sorted(samples, key=lambda sample: sample.domain)[::5]
    shown = [("as they are", 1, [sample.path for sample in samples])]
    return {
        (name, factor): sum(map(len, detector(photos)))
        for source in (shown, variants(samples, detector.info))
        for name, factor, photos in source
    }


@pytest.mark.parametrize(
    ("variant", "within"),
    [
        ("stitched", 0.05),
        ("each alone", 0.05),
        ("stitched, with heads of 16 px", 0.2),
        ("Gaussian blur of 4 px", 0.1),
        ("motion blur of 15 px", 0.1),
        ("a tenth of the light", 0.1),
    ],
)
def test_counts_hold_at_other_scales_and_in_poor_photos(counts, variant, within):
    chosen = [count for (name, _), count in counts.items() if name == variant]
    assert chosen
    assert chosen == pytest.approx([counts["as they are", 1]] * len(chosen), rel=within)


@pytest.mark.parametrize("place", ["in the corner of a white", "on the diagonal of a black"])
def test_a_blank_canvas_does_not_change_a_scenes_count(counts, place):
    assert counts[f"{place} canvas", 0.4] == pytest.approx(counts["stitched", 0.4], rel=0.04)


@pytest.mark.parametrize("enlarged", [1, 3])
def test_photos_without_wheat_from_unseen_sources_have_next_to_no_heads(
    detector, real_data, enlarged
):
    unseen = tuple(re.findall("BUNDLED_UNSEEN := (.*)", MAKEFILE.read_text())[0].split())
    paths = [p for p in (real_data / "no-wheat/images").iterdir() if p.name.startswith(unseen)]
    photos = [cv2.resize(read_image(path), None, fx=enlarged, fy=enlarged) for path in paths]
    megapixels = sum(photo.size for photo in photos) / 3e6
    assert megapixels > 5
    assert sum(map(len, detector(photos))) < megapixels / 2
