import gc
import os
import threading
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.loader.devices import needs_dali, needs_gpu
from tests.loader.sets import assert_same, dataset_of, outputs
from wheatedge import Loader, Recipe, WheatedgeError
from wheatedge.loader import epoch, memory
from wheatedge.loader.cache import choose_cache

THIN = {"size": 32, "path": "thin", "device": "cpu"}


@pytest.fixture
def decodes(monkeypatch):
    """How often the thin path has decoded each file."""
    paths, read_image = [], epoch.read_image
    monkeypatch.setattr(epoch, "read_image", lambda path: paths.append(path) or read_image(path))
    return lambda: Counter(Counter(paths).values())


@pytest.mark.parametrize(("cache", "times"), [("ram", 1), ("disk", 1), ("stream", 2)])
def test_a_cache_decodes_once_and_a_stream_once_an_epoch(mixed, decodes, cache, times):
    loader = Loader(mixed, cache=cache, **THIN)
    list(loader), list(loader)
    assert decodes() == {times: 101} and loader.cache == cache


def test_size_and_recipe_change_without_decoding_again(mixed, decodes):
    loader = Loader(mixed, scale=0.5, **THIN)
    list(loader)
    loader.size, loader.recipe = 48, "wh-detr"
    changed = outputs(loader)
    assert decodes() == {1: 101}
    fresh = Loader(mixed, scale=0.5, **THIN | {"size": 48, "recipe": "wh-detr"})
    fresh.seek(1)
    assert_same(changed, outputs(fresh))


def test_a_much_larger_size_gets_the_sources_detail(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    loader = Loader(dataset_of(tmp_path, [image]), recipe=Recipe(), **THIN)
    list(loader)
    loader.size = 128
    np.testing.assert_array_equal(outputs(loader)[0][1], image)


@pytest.mark.parametrize("cache", ["auto", "disk"])
def test_a_changed_image_is_never_served_stale(tmp_path, route, cache):
    dataset = dataset_of(tmp_path, np.full((1, 32, 32, 3), 10, np.uint8), suffix=".bmp")
    loader, path = (
        Loader(dataset, size=32, recipe="none", cache=cache, **route),
        tmp_path / "000.bmp",
    )
    assert next(iter(loader)).images.unique().tolist() == [10]
    before = path.stat()
    Image.new("RGB", (32, 32), (20, 20, 20)).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert next(iter(loader)).images.unique().tolist() == [20]
    Image.new("RGB", (64, 20), (30, 30, 30)).save(path)
    assert next(iter(loader)).images.unique().tolist() == [30, 114]


def test_ranks_share_one_file_and_the_last_to_leave_deletes_it(mixed, decodes, cache_folder):
    cache_folder.mkdir()
    (cache_folder / f"{0:032}.pixels").write_text("left by a crash")
    ranks = [Loader(mixed, rank=rank, world_size=2, **THIN) for rank in range(2)]
    for _ in range(3):
        list(ranks[0]), list(ranks[1])
    assert decodes() == {1: 101}
    for files in (1, 1, 0):
        for thread in threading.enumerate():
            if thread.name.startswith("wheatedge-loader"):
                thread.join()
        gc.collect()
        assert len(list(cache_folder.iterdir())) == files
        del ranks[-1:]


@pytest.mark.parametrize(
    ("need", "limits", "kind"),
    [
        (25, {"gpu": 100}, "gpu"),
        (26, {"gpu": 100}, "ram"),
        (50, {}, "ram"),
        (50, {"shared": True}, "disk"),
        (51, {}, "disk"),
        (51, {"disk": 50}, "stream"),
        (101, {}, "stream"),
    ],
)
def test_the_cache_goes_where_it_fits(need, limits, kind):
    room = {"gpu": 0, "ram": 100, "disk": 1000, "shared": False} | limits
    assert choose_cache("auto", need, **room) == kind


def test_a_set_larger_than_memory_streams_unless_told_otherwise(mixed, monkeypatch):
    monkeypatch.setattr(memory, "usable_ram", lambda: 10_000)
    assert Loader(mixed, **THIN).cache == "stream"
    with pytest.raises(WheatedgeError, match="ram cache has room"):
        Loader(mixed, cache="ram", **THIN)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(tmp_path, line, file):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "123456\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "sys/fs/cgroup/memory.max").write_text("max\n")
    assert memory.usable_ram(tmp_path) == 123456


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=[*needs_gpu, needs_dali])])
def test_a_gpu_defaults_to_dali_and_its_own_memory(mixed, device):
    loader = Loader(mixed, size=32)
    assert (loader.path, loader.cache) == ("dali", "gpu")
    assert next(iter(loader)).images.device.type == device
