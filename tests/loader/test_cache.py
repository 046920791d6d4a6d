import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.loader.devices import needs_dali, needs_gpu
from tests.loader.sets import assert_same, dataset_of, outputs
from wheatedge import Loader, Recipe, WheatedgeError
from wheatedge.loader import cache as caching
from wheatedge.loader import disk, epoch
from wheatedge.loader.cache import choose_cache

THIN = {"size": 32, "path": "thin", "device": "cpu"}


@pytest.fixture
def decodes(monkeypatch):
    """How often the thin path has decoded each file."""
    paths, read_image = [], epoch.read_image
    monkeypatch.setattr(
        epoch, "read_image", lambda path, by: paths.append(path) or read_image(path, by)
    )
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


def test_ranks_share_one_file(mixed, decodes):
    ranks = [Loader(mixed, rank=rank, world_size=2, cache="disk", **THIN) for rank in range(2)]
    for _ in range(3):
        list(ranks[0]), list(ranks[1])
    assert decodes() == {1: 101} and len(disk.stored()) == 1


def on_disk(data, **options):
    return outputs(Loader(data, cache="disk", **THIN | options))


@pytest.mark.parametrize("ram", [10**12, 0])
def test_a_second_run_on_png_decodes_nothing(mixed, decodes, monkeypatch, ram):
    monkeypatch.setattr(caching, "usable_ram", lambda: ram)
    monkeypatch.setattr(caching, "_SLOW_PIXELS", 1000)
    assert_same(outputs(Loader(mixed, **THIN)), outputs(Loader(mixed, **THIN)))
    assert decodes() == {1: 101}


@pytest.mark.parametrize("harm", ["lost page", "noise", "cut short", "deleted"])
def test_a_harmed_file_changes_no_batch(mixed, route, harm):
    loader = Loader(mixed, size=32, cache="disk", **route)
    expected = outputs(loader)
    (path,) = disk.stored()
    content = path.read_bytes()
    path.unlink()
    harmed = {
        "lost page": content[:40960] + bytes(16384) + content[57344:],
        "noise": np.random.default_rng(0).bytes(len(content)),
        "cut short": content[:50001],
    }
    if harm in harmed:
        path.write_bytes(harmed[harm])
    loader.seek(0)
    assert_same(outputs(loader), expected)
    assert_same(on_disk(mixed, **route), expected)


def test_a_disk_that_takes_no_more_changes_no_batch(mixed, caplog):
    resource = pytest.importorskip("resource")
    expected, before = outputs(Loader(mixed, **THIN)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
    try:
        runs = on_disk(mixed), on_disk(mixed)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert_same([*runs[0], *runs[1]], expected * 2)
    assert caplog.text.count("decoded every epoch") == 2


def test_runs_that_fill_one_file_at_once_leave_it_whole(mixed, decodes):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(on_disk, [mixed] * 3)
    before = decodes()
    for run in (*others, on_disk(mixed)):
        assert_same(run, first)
    assert decodes() == before


def test_the_least_recently_used_files_make_room(mixed, monkeypatch):
    names = []
    for size in (32, 31):
        on_disk(mixed, size=size)
        names.append(next(iter(disk.stored())))
        os.utime(names[-1], (len(names), len(names)))
    monkeypatch.setenv("WHEATEDGE_CACHE_GB", f"{2.1 * names[0].stat().st_size / 1e9:f}")
    on_disk(mixed, size=32), on_disk(mixed, size=30)
    assert len(disk.stored()) == 2 and names[0].exists() and not names[1].exists()
    monkeypatch.setenv("WHEATEDGE_CACHE_GB", "0")
    assert Loader(mixed, world_size=2, **THIN).cache == "stream"
    monkeypatch.setenv("WHEATEDGE_CACHE_GB", "lots")
    with pytest.raises(WheatedgeError, match="WHEATEDGE_CACHE_GB"):
        on_disk(mixed)


def test_half_of_the_free_disk_is_left(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert disk.room() == 500


def test_the_folder_is_its_users_alone(monkeypatch):
    disk.folder().mkdir(0o755, parents=True)
    assert disk.room() > 0 and disk.folder().stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(disk, "_USER", disk._USER + 1)
    assert disk.room() == 0


@pytest.mark.parametrize(("read", "least", "most"), [(0.001, 380, 400), (0.02, 1, 40)])
def test_a_disk_is_read_only_while_that_beats_decoding(monkeypatch, read, least, most):
    disk.room()
    file = disk.DiskCache("set", np.array([16]), 32, optional=True, direct=False)
    words, reads = np.ones(16, np.int32), 0

    def each_takes(seconds):
        clock = SimpleNamespace(perf_counter=accumulate(repeat(seconds)).__next__)
        monkeypatch.setattr(disk, "time", clock)

    for _ in range(400):
        each_takes(read)
        reads += (fetched := file.fetch(0, words))
        each_takes(0.004)
        if not fetched:
            file.keep(0, lambda: words)
    assert least <= reads <= most


def test_the_command_lists_and_clears_only_decoded_images(mixed, cache_folder):
    def run(*options):
        command = [sys.executable, "-m", "wheatedge", "cache", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    on_disk(mixed)
    (cache_folder / "tensorrt.timing").touch()
    assert mixed.samples[0].path.parent.name in run() and disk.stored()
    assert "Deleted" in run("--clear") and not disk.stored()
    assert (cache_folder / "tensorrt.timing").exists()


@pytest.mark.parametrize(
    ("need", "limits", "kind"),
    [
        (25, {"gpu": 100}, "gpu"),
        (26, {"gpu": 100}, "ram"),
        (50, {}, "ram"),
        (50, {"shared": True}, "disk"),
        (51, {}, "disk"),
        (51, {"disk": 50}, "stream"),
        (101, {}, "disk"),
        (1, {"slow": True}, "disk"),
        (1, {"slow": True, "disk": 0}, "ram"),
    ],
)
def test_the_cache_goes_where_it_fits(need, limits, kind):
    room = {"gpu": 0, "ram": 100, "disk": 1000, "shared": False, "slow": False} | limits
    assert choose_cache("auto", need, **room) == kind


def test_a_set_larger_than_memory_goes_to_disk_unless_told_otherwise(mixed, monkeypatch):
    monkeypatch.setattr(caching, "usable_ram", lambda: 10_000)
    assert Loader(mixed, **THIN).cache == "disk"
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
    assert caching.usable_ram(tmp_path) == 123456


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=[*needs_gpu, needs_dali])])
def test_a_gpu_defaults_to_dali_and_its_own_memory(mixed, device):
    loader = Loader(mixed, size=32)
    assert (loader.path, loader.cache) == ("dali", "gpu")
    assert next(iter(loader)).images.device.type == device
