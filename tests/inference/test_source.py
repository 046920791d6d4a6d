import itertools

import numpy as np
import pytest

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge.inference import seams
from wheatedge.inference.source import ArraySource
from wheatedge.inference.tiles import divide, whole
from wheatedge.inference.view import View


class RepeatingSource:
    """A large image that is never in memory: one patch, repeated."""

    def __init__(self, patch, repeats):
        self.patch, self.largest_read = ArraySource(patch), 0
        self.width = self.height = len(patch) * repeats

    def read(self, window, reduction):
        side = self.patch.width // reduction
        x, y = np.arange(*window[::2]) % side, np.arange(*window[1::2]) % side
        self.largest_read = max(self.largest_read, x.size * y.size)
        return self.patch.read((0, 0, side, side), reduction)[y[:, None], x]

    def valid(self, window, reduction):
        return None


def test_a_source_is_read_one_window_at_a_time():
    patch, boxes = draw_blobs(192, 192)
    source = RepeatingSource(patch, repeats=8)
    assert len(View(BlobRuntime(), source, 0.5).detect(0.5)) == 64 * len(boxes)
    assert source.largest_read == 128 * 128


@pytest.mark.parametrize("diameter", [12, 24, 48])
def test_invalid_pixels_hold_no_heads_and_empty_tiles_are_not_run(diameter):
    image, boxes = draw_blobs(40 * diameter, 20 * diameter, diameter)
    valid = np.zeros(image.shape[:2], bool)
    valid[:, : 12 * diameter] = True
    runtime = BlobRuntime()
    view = View(runtime, ArraySource(image, valid), 12 / diameter)
    assert len(view.detect(0.5)) == (boxes[:, 2] <= 12 * diameter).sum()
    shares = [view.valid_share(tile) for tile in view.tiles]
    assert shares[0] == 1
    assert 0 < shares[1] < 1
    assert len(runtime.inputs) == np.count_nonzero(shares) < len(shares)


def test_a_head_whose_centre_is_invalid_is_not_counted():
    image, boxes = draw_blobs(128, 128, diameter=12)
    valid = np.ones((128, 128), bool)
    x, y = ((boxes[:3, :2] + boxes[:3, 2:]) // 2).astype(int).T
    valid[y, x] = False
    assert len(View(BlobRuntime(), ArraySource(image, valid), 1).detect(0.5)) == len(boxes) - 3


def test_an_image_with_no_valid_pixel_holds_nothing():
    runtime, (image, _) = BlobRuntime(), draw_blobs(600, 400)
    view = View(runtime, ArraySource(image, np.zeros((400, 600), bool)), 0.5)
    assert (len(view.detect(0)), runtime.inputs) == (0, [])


@pytest.mark.parametrize("queries", [12, 100])
def test_batches_of_tiles_give_what_single_tiles_give(queries):
    source = ArraySource(draw_blobs(900, 700, spacing=1.5)[0])
    single, batched = BlobRuntime(queries), BlobRuntime(queries, batch_size=4)
    expected, found = (View(runtime, source, 0.5).detect(0.5) for runtime in (single, batched))
    assert np.array_equal(found.boxes_xyxy, expected.boxes_xyxy)
    assert max(batched.batches) == 4
    assert sum(batched.batches) == len(single.batches) > 3 * len(batched.batches)


@pytest.mark.parametrize("seed", range(5))
def test_every_overlap_of_tiles_is_found(seed):
    rng = np.random.default_rng(seed)
    tiles = divide(whole(*rng.integers(100, 400, 2).tolist()), side=64, overlap=15)
    tiles = [part for tile in tiles for part in divide(tile, int(rng.choice([64, 40])), 10)]
    windows = np.array([tile.window for tile in tiles], np.float32)
    expected = {
        (j, i)
        for (i, a), (j, b) in itertools.combinations(enumerate(windows), 2)
        if (np.minimum(a[2:], b[2:]) > np.maximum(a[:2], b[:2])).all()
    }
    assert {pair[:2] for pair in seams._overlaps(windows)} == expected
