"""The engine runtime's own logic, on a fake GPU. `test_on_gpu.py` runs it on a real one."""

import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.export.fake_gpu import CAPTURE_FAILURES, FAILURES
from tests.export.faults import FAULTS, broken
from tests.export.models import SIZE, exported, fields
from wheatedge.errors import WheatedgeError
from wheatedge.export.build import build_engine
from wheatedge.export.runtime.engine_file import record_path
from wheatedge.export.runtime.gpu import Gpu, find_tensorrt
from wheatedge.export.runtime.open import open_runtime
from wheatedge.inference.detector import Detector


@pytest.fixture
def engine(fake_gpu, tmp_path):
    path = tmp_path / "my model.engine"
    assert build_engine(exported(), path, max_batch=2).checked_on == str(fake_gpu.gpu)
    return path


def mark_unchecked(engine):
    record = json.loads(record_path(engine).read_text())
    record_path(engine).write_text(json.dumps(record | {"checked_on": None}))


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-2)


@pytest.mark.parametrize(
    ("integrated", "failing"),
    [(True, None), (False, None), *((False, f) for f in CAPTURE_FAILURES)],
)
def test_any_run_of_batch_sizes_gives_the_onnx_files_outputs(fake_gpu, engine, integrated, failing):
    fake_gpu.gpu = fake_gpu.gpu._replace(integrated=integrated)
    fake_gpu.failing = failing
    runtime, reference, images = open_runtime(engine), open_runtime(exported()), fields(5)
    fake_gpu.calls.clear()
    batches = [images[:1], images[1:2], images[2:3], images[:2], images[3:], images, images[4:]]
    held = [runtime.run(batch) for batch in batches]
    for outputs, batch in zip(held, batches, strict=True):
        assert_same(outputs, reference.run(batch))
    assert fake_gpu.calls["allocate"] == 0
    assert bool(fake_gpu.calls["copy"]) != integrated
    assert bool(fake_gpu.calls["replay"]) == (failing is None)
    runtime.close()


def test_a_steady_stream_only_replays(fake_gpu, engine):
    runtime, image = open_runtime(engine), fields(1)
    runtime.run(image), runtime.run(image)
    fake_gpu.calls.clear()
    runtime.run(image)
    assert fake_gpu.calls == {"replay": 1, "synchronize": 1}
    runtime.close()


def test_threads_share_it_and_any_of_them_can_free_it(fake_gpu, engine):
    runtime, reference, images = open_runtime(engine), open_runtime(exported()), fields(8)[:, None]
    with ThreadPoolExecutor(4) as pool:
        for outputs, image in zip(pool.map(runtime.run, images), images, strict=True):
            assert_same(outputs, reference.run(image))
        pool.submit(runtime.close).result()
    runtime.close()
    assert (fake_gpu.memory, fake_gpu.graphs, fake_gpu.depth) == ({}, set(), 0)
    with pytest.raises(WheatedgeError, match="closed"):
        runtime.run(images[0])


def test_a_runtime_that_is_dropped_frees_its_memory(fake_gpu, engine):
    runtime = open_runtime(engine)
    assert fake_gpu.memory
    del runtime
    assert not fake_gpu.memory


@pytest.mark.parametrize("fault", FAULTS)
def test_a_miscompiled_engine_is_not_written(fake_gpu, tmp_path, fault):
    fake_gpu.miscompile = lambda graph: broken(graph, fault)
    with pytest.raises(WheatedgeError, match="engine is wrong on this GPU"):
        build_engine(exported(trained=True), tmp_path / "m.engine")
    assert not list(tmp_path.glob("*m.engine*"))
    assert not fake_gpu.memory


@pytest.mark.parametrize("fault", ["swapped slots", "stale outputs"])
def test_an_engine_that_answers_for_another_image_is_not_written(fake_gpu, tmp_path, fault):
    first = {}
    fake_gpu.after_work = {
        "swapped slots": lambda outputs: [output[::-1] for output in outputs],
        "stale outputs": lambda outputs: first.setdefault("run", outputs),
    }[fault]
    with pytest.raises(WheatedgeError, match="engine is wrong on this GPU"):
        build_engine(Path("bundled"), tmp_path / "m.engine", max_batch=1 + ("slots" in fault))


@pytest.mark.parametrize("step", FAILURES)
def test_a_library_that_refuses_is_quoted_and_nothing_is_written(fake_gpu, tmp_path, step):
    fake_gpu.failing = step
    reason = {"allocate": "out of memory", "replay": "CUDA_ERROR"}.get(step, f"2: no {step}.")
    with pytest.raises(WheatedgeError, match=reason):
        build_engine(exported(), tmp_path / "m.engine")
    assert not list(tmp_path.glob("*m.engine*")) and fake_gpu.depth == 0


def test_closing_waits_for_a_run_on_another_thread(fake_gpu, engine):
    runtime, running, freed = open_runtime(engine), threading.Event(), threading.Event()
    fake_gpu.before_work = lambda: (running.set(), freed.wait(0.3))
    with ThreadPoolExecutor(1) as pool:
        outputs = pool.submit(runtime.run, fields(1))
        running.wait()
        runtime.close()
        freed.set()
    assert_same(outputs.result(), open_runtime(exported()).run(fields(1)))


def test_an_engine_for_four_is_given_tiles_in_fours_and_no_grid_sample(fake_gpu, tmp_path):
    build_engine(exported(), path := tmp_path / "m.engine", max_batch=4)
    assert "GridSample" not in {node.op_type for node in onnx.load(path, "protobuf").graph.node}
    batches, photo = [], fields(1, 2 * SIZE)[0]
    fake_gpu.after_work = lambda outputs: batches.append(len(outputs[0])) or outputs
    found, expected = (Detector(model, 0.9, scale=1)(photo) for model in (path, exported()))
    assert len(batches) > 1 and set(batches[:-1]) == {4} and len(found) == len(expected)


def test_an_unchecked_engine_is_checked_on_its_first_load_only(fake_gpu, engine):
    mark_unchecked(engine)
    for runs in (True, False):
        fake_gpu.calls.clear()
        open_runtime(engine).close()
        assert bool(fake_gpu.calls["enqueue"]) == runs


def test_an_unchecked_engine_that_is_wrong_does_not_load(fake_gpu, tmp_path, monkeypatch):
    fake_gpu.miscompile = lambda graph: broken(graph, "shifted boxes")
    monkeypatch.setattr("wheatedge.export.build.can_run_engines", lambda: False)
    assert build_engine(exported(trained=True), tmp_path / "m.engine").checked_on is None
    with pytest.raises(WheatedgeError, match="engine is wrong on this GPU"):
        open_runtime(tmp_path / "m.engine")


@pytest.mark.parametrize("change", ["gpu", "version", "bytes"])
def test_an_engine_from_elsewhere_names_the_command_that_rebuilds_it(fake_gpu, engine, change):
    if change == "gpu":
        fake_gpu.gpu = Gpu("Fake Thor", "11.0", True)
    elif change == "version":
        find_tensorrt().name = "tensorrt 11.4.0"
    else:
        engine.write_bytes(engine.read_bytes()[:-9])
    with pytest.raises(WheatedgeError) as caught:
        open_runtime(engine)
    source = str(exported().resolve())
    wanted = ["wheatedge", "build", source, "--out", str(engine), "--max-batch", "2", "--overwrite"]
    assert shlex.split(str(caught.value).partition("rebuild it with: ")[2]) == wanted


def test_the_timing_cache_is_carried_from_build_to_build_unless_damaged(engine, tmp_path):
    (cache,) = (tmp_path / "cache/wheatedge").iterdir()
    build_engine(exported(), engine, overwrite=True)
    assert cache.read_bytes() == b"++"
    cache.write_bytes(b"rubbish")
    build_engine(exported(), engine, overwrite=True)
    assert cache.read_bytes() == b"+"
