import numpy as np
import pytest
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import Detector
from wheatedge.bench.count_trust import damaged_outcomes, tally
from wheatedge.bench.damage import HELD_OUT, TUNED_ON, damaged
from wheatedge.data.dataset import Sample


@pytest.mark.parametrize("damage", (TUNED_ON | HELD_OUT).values(), ids=[*TUNED_ON, *HELD_OUT])
def test_each_damage_changes_a_photo_and_follows_its_strength(damage):
    image = draw_blobs(256, 256)[0]
    slight, ruined = (damaged(image, damage, strength) for strength in (0.1, 0.9))
    assert (ruined.dtype, ruined.shape[2]) == (np.uint8, 3)
    assert not np.array_equal(ruined, image) and not np.array_equal(ruined, slight)


def test_wrong_and_right_counts_are_tallied_apart(tmp_path):
    samples = []
    for seed in range(4):
        image, boxes = draw_blobs(256, 256, seed=seed)
        Image.fromarray(image).save(path := tmp_path / f"{seed}.png")
        samples.append(Sample(path, boxes, np.zeros(len(boxes), np.int64)))
    kinds = {"lens cap": lambda image, strength: image * (strength < 0.25)}
    ((_, outcomes),) = damaged_outcomes(Detector(BlobRuntime()), samples, kinds, photos=4)
    assert tally(outcomes) == {
        "all": (3, 4),
        "wrong": (3, 3),
        "right": (0, 1),
        "right, withheld": (0, 1),
    }
