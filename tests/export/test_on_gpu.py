from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
import torch

from tests.export.faults import broken
from tests.export.models import exported, fields
from wheatedge.bench.latency.case import Timing
from wheatedge.bench.latency.sweep import Sweep, bench_latency
from wheatedge.errors import WheatedgeError
from wheatedge.export import build
from wheatedge.export.runtime.agreement import ROUNDED, disagreement
from wheatedge.export.runtime.open import open_runtime

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not build.can_run_engines(), reason="needs an NVIDIA GPU and pycuda"),
    pytest.mark.skipif(
        not (find_spec("tensorrt") or find_spec("tensorrt_rtx")), reason="needs TensorRT"
    ),
]


def test_an_engine_matches_onnx_runtime_from_threads_and_beside_torch(tmp_path):
    assert build.build_engine(exported(), tmp_path / "m.engine", max_batch=2).checked_on
    ones = torch.ones(1000, device="cuda" if torch.cuda.is_available() else "cpu")
    engine, reference = open_runtime(tmp_path / "m.engine"), open_runtime(exported())
    batches = [fields(size) for size in (1, 1, 1, 2, 2, 2, 5, 1)]
    with ThreadPoolExecutor(3) as pool:
        for batch, outputs in zip(batches, pool.map(engine.run, batches), strict=True):
            assert ones.sum() == 1000
            assert disagreement(reference.run(batch), outputs, ROUNDED["fp32"]) is None
    engine.close()
    assert ones.sum() == 1000


def test_a_wrong_engine_fails_its_check(tmp_path, monkeypatch):
    compile_plan = build.compile_plan
    monkeypatch.setattr(
        build,
        "compile_plan",
        lambda graph, *rest: compile_plan(broken(graph, "shifted boxes"), *rest),
    )
    with pytest.raises(WheatedgeError, match="wrong on this GPU"):
        build.build_engine(exported(trained=True), tmp_path / "m.engine")


def test_every_precision_is_built_checked_and_timed():
    sweep = Sweep(precisions=("fp32", "fp16", "int8"), target="tensorrt")
    results = bench_latency([exported()], sweep, Timing(seconds=0.2))
    assert [result["on_gpu"] for result in results] == [True] * 3
    assert all(result["network"]["p50_ms"] > 0 for result in results)
