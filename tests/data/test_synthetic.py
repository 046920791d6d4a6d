import numpy as np
import pytest

from wheatedge.data.images import read_image
from wheatedge.data.load import load_dataset
from wheatedge.data.synthetic import draw_field, write_synthetic_dataset


@pytest.mark.parametrize(("size", "heads"), [((64, 64), 0), ((32, 32), 50), ((300, 100), 190)])
def test_every_head_has_a_box_in_the_frame(size, heads):
    image, boxes = draw_field(size, heads, seed=3)
    assert (image.shape, image.dtype, boxes.shape) == ((*size[::-1], 3), np.uint8, (heads, 4))
    assert (boxes >= 0).all() and (boxes[:, 2:] <= size).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()


def test_the_seed_decides_the_field():
    first, again, other = (draw_field(64, 5, seed)[0] for seed in (1, 1, 4))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(3))
def test_boxes_lie_on_the_heads(seed):
    image, boxes = draw_field(256, 12, seed)
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int).T
    assert image[y, x].mean() > 1.4 * image.mean()


def test_the_written_set_loads_with_no_remarks(tmp_path):
    dataset = load_dataset(write_synthetic_dataset(tmp_path, train=8, val=2, test=1, size=96))
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [8, 2, 1]
    assert dataset.notes == ()
    assert min(len(sample.labels) for sample in dataset.samples) == 0
    assert read_image(dataset.samples[0].path).shape == (96, 96, 3)
