"""What a pass yields, through every path."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.loader.sets import assert_same, dataset_of, outputs
from wheatedge import Loader, WheatedgeError
from wheatedge.data.images import read_image
from wheatedge.loader.shards import batch_count, shard

SMALL = {"size": 45, "batch_size": 6}


def test_each_pass_is_a_new_epoch_of_every_sample(mixed, route):
    loader = Loader(mixed, **SMALL, **route)
    passes = [list(loader), list(loader)]
    orders = [torch.cat([batch.indices for batch in batches]).tolist() for batches in passes]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(101)) and orders[0] != orders[1]
    assert len(passes[0]) == len(loader) == 17 and f"path={route['path']}" in repr(loader)
    images, boxes, labels, _ = passes[0][0]
    assert images.shape == (6, 3, 45, 45) and images.dtype == torch.uint8
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert images.device.type == boxes[0].device.type == labels[0].device.type == route["device"]
    assert boxes[0].dtype == torch.float32 and labels[0].dtype == torch.int64


@pytest.mark.parametrize(
    ("cache", "threads", "batch_size"),
    [("auto", 3, 6), ("ram", 2, 1), ("disk", 2, 64), ("stream", 1, 6), ("stream", 4, 1)],
)
def test_one_seed_gives_one_stream(mixed, route, cache, threads, batch_size):
    plain = Loader(mixed, **SMALL, seed=5, device="cpu", threads=1)
    loader = Loader(
        mixed, size=45, batch_size=batch_size, seed=5, cache=cache, threads=threads, **route
    )
    for _ in range(2):
        assert_same(outputs(loader), outputs(plain), grey_levels=route["device"] == "cuda")


def test_seeds_differ(mixed):
    first, second = (next(iter(Loader(mixed, **SMALL, seed=s, shuffle=False))) for s in (0, 1))
    assert first.indices.tolist() == second.indices.tolist() == list(range(6))
    assert not torch.equal(first.images, second.images)


@pytest.mark.parametrize("cache", ["auto", "stream"])
def test_seek_resumes_the_stream_exactly(mixed, route, cache):
    whole = Loader(mixed, **SMALL, **route)
    epochs = [list(whole) for _ in range(3)]
    resumed = Loader(mixed, **SMALL, cache=cache, **route)
    resumed.seek(1, 9)
    assert_same(outputs(resumed), outputs(epochs[1][9:]))
    assert_same(outputs(resumed), outputs(epochs[2]))
    resumed.seek(0, len(resumed))
    assert list(resumed) == []


def test_a_held_view_is_never_overwritten(mixed, route):
    loader = Loader(mixed, **SMALL, **route)
    held = []
    for _ in range(2):
        for number, batch in enumerate(loader):
            if number % 3 == 0:
                corner = batch.images[-1, :, :9]
                held.append((corner, corner.clone()))
    assert all(torch.equal(view, copy) for view, copy in held)


@pytest.mark.parametrize("samples", [1, 3, 16, 17, 101])
@pytest.mark.parametrize("batch_size", [1, 2, 8])
@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_shards_cover_the_set_in_equally_many_batches(samples, batch_size, world_size):
    shards = [shard(np.arange(samples), batch_size, r, world_size) for r in range(world_size)]
    for _, bounds in shards:
        assert len(bounds) - 1 == batch_count(samples, batch_size, world_size)
        assert 1 <= np.diff(bounds).min() <= np.diff(bounds).max() <= batch_size
    seen = np.concatenate([own for own, _ in shards])
    assert set(seen) == set(range(samples))
    assert len(seen) == max(samples, world_size * batch_count(samples, batch_size, world_size))


def test_ranks_cover_the_set_once(mixed, route):
    ranks = [list(Loader(mixed, **SMALL, rank=rank, world_size=4, **route)) for rank in range(4)]
    assert [len(batches) for batches in ranks] == [5] * 4
    assert sorted(out[0] for batches in ranks for out in outputs(batches)) == list(range(101))


def test_leaving_early_stops_the_threads_and_spoils_nothing(mixed, route):
    loader = Loader(mixed, **SMALL, cache="stream", **route)
    before = set(threading.enumerate())
    for _ in range(3):
        next(iter(loader))
    for thread in set(threading.enumerate()) - before:
        if thread.name.startswith("wheatedge-loader"):
            thread.join(30)
            assert not thread.is_alive()
    fresh = Loader(mixed, **SMALL, **route)
    fresh.seek(3)
    assert_same(outputs(loader), outputs(fresh))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("damage", ["cut", "gone", "empty"])
def test_an_unreadable_image_is_named(tmp_path, route, suffix, damage):
    images = np.random.default_rng(0).integers(0, 256, (9, 64, 64, 3), np.uint8)
    loader = Loader(dataset_of(tmp_path, images, suffix=suffix), size=32, batch_size=2, **route)
    bad = tmp_path / f"004{suffix}"
    bad.write_bytes(bad.read_bytes()[: 1500 * (damage == "cut")])
    if damage == "gone":
        bad.unlink()
    with pytest.raises(WheatedgeError, match=bad.name):
        list(loader)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_file_that_is_damaged_inside_is_named(tmp_path, route, suffix):
    images = np.random.default_rng(0).integers(0, 256, (9, 64, 64, 3), np.uint8)
    dataset = dataset_of(tmp_path, images, suffix=suffix)
    data = dataset.samples[7].path.read_bytes()
    dataset.samples[7].path.write_bytes(data[:1000] + data[2000:])
    with pytest.raises(WheatedgeError, match=f"007{suffix}"):
        list(Loader(dataset, size=32, batch_size=2, recipe="none", shuffle=False, **route))


def test_files_of_every_kind_give_the_pixels_of_our_decoder(tmp_path, route):
    picture = Image.radial_gradient("L").resize((48, 32)).convert("RGB").rotate(20, fillcolor="red")
    turned = Image.Exif()
    turned[274] = 6
    kinds = {
        "plain.jpg": (picture, {"subsampling": 0}),
        "turned.jpg": (picture, {"exif": turned}),
        "jpeg.png": (picture, {"format": "JPEG", "subsampling": 0}),
        "cmyk.jpg": (picture.convert("CMYK"), {}),
        "alpha.png": (picture.convert("RGBA"), {}),
        "clear.png": (picture.convert("RGBA").rotate(20), {}),
        "palette.png": (picture.convert("P"), {}),
        "deep.png": (Image.fromarray(np.array(picture)[..., 0].astype(np.uint16) * 16), {}),
        "scan.tif": (picture, {}),
    }
    dataset = dataset_of(tmp_path, [np.array(picture)])
    for name, (image, options) in kinds.items():
        image.save(tmp_path / name, **options)
    samples = tuple(replace(dataset.samples[0], path=tmp_path / name) for name in kinds)
    loader = Loader(replace(dataset, samples=samples), size=48, recipe="none", **route)
    tolerance = (
        4 if route == {"device": "cuda", "path": "dali"} else 0
    )  # nvJPEG rounds its own way.
    for index, image, _, _ in outputs(loader):
        expected = read_image(samples[index].path)
        height, width, _ = expected.shape
        np.testing.assert_allclose(image[:height, :width].astype(int), expected, atol=tolerance)


def test_real_images_give_one_stream(real_data, route):
    options = {"split": None, "size": 256, "batch_size": 4, "path": "thin", "device": "cpu"}
    folder = real_data / "formats" / "png2021"
    ours, plain = outputs(Loader(folder, **options | route)), outputs(Loader(folder, **options))
    if route == {"device": "cuda", "path": "dali"}:
        assert (
            np.mean([np.abs(a[1] - b[1].astype(int)) for a, b in zip(ours, plain, strict=True)]) < 1
        )
    else:
        assert_same(ours, plain, grey_levels=route["device"] == "cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"batch_size": 2.5}, "batch_size must be"),
        ({"rank": 2, "world_size": 2}, "rank must be"),
        ({"scale": -1}, "scale must be"),
        ({"cache": "yes"}, "cache must be"),
        ({"split": "val"}, "no val split"),
        ({"device": "cuda:99"}, "no GPU"),
        ({"device": "gpu"}, "not a device"),
        ({"device": "cpu", "cache": "gpu"}, "gpu cache"),
    ],
)
def test_bad_options_are_explained(mixed, options, message):
    with pytest.raises(WheatedgeError, match=message):
        Loader(mixed, **options)
