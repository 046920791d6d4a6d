"""Real TensorRT builds. Without a GPU they are tensorrt-rtx's, and no engine is run."""

import json
import re

import onnx
import pytest

from tests.export.faults import FAULTS, broken
from tests.export.models import exported, wheatedge
from wheatedge.errors import WheatedgeError
from wheatedge.export.build import build_engine
from wheatedge.export.compile import compile_plan
from wheatedge.export.runtime.gpu import find_tensorrt
from wheatedge.export.runtime.open import open_runtime
from wheatedge.system.device import Gpu, find_gpu
from wheatedge.system.doctor.self_tests import _tiny_network


@pytest.fixture(autouse=True)
def tensorrt():
    try:
        return find_tensorrt()
    except WheatedgeError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("preset", ["wh-detr-n", "wh-detr-l"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_both_presets_build(preset, precision, tmp_path, tensorrt):
    out = tmp_path / "m.engine"
    record = build_engine(exported(preset, precision, "tensorrt"), out, max_batch=4, tuned_batch=1)
    assert (record.library, record.info.precision) == (tensorrt.name, precision)
    assert out.stat().st_size > 1e6


@pytest.mark.skipif(find_gpu() is not None, reason="this machine has a GPU")
def test_without_a_gpu_an_engine_is_built_but_never_called_checked(tmp_path):
    out = tmp_path / "m.engine"
    done = wheatedge("build", exported(), "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    assert "tensorrt-rtx" in done.stdout and "unchecked" in done.stdout
    assert json.loads((tmp_path / "m.engine.json").read_text())["checked_on"] is None
    with pytest.raises(WheatedgeError, match="only on an NVIDIA GPU"):
        open_runtime(out)
    with pytest.raises(WheatedgeError, match="already exists"):
        build_engine(exported(), out)


def test_tensorrt_rtx_builds_for_the_gpu_that_is_there(tensorrt, monkeypatch):
    if not tensorrt.is_rtx:
        pytest.skip("needs tensorrt-rtx")
    graph, plans = _tiny_network()[0], []
    for gpu in (None, Gpu("T4", "7.5", False)):
        monkeypatch.setattr("wheatedge.export.compile.find_gpu", lambda gpu=gpu: gpu)
        plans.append(compile_plan(graph, {}))
    assert [b"sm75" in plan for plan in plans] == [False, True]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_graph_fails_its_own_probe(tmp_path, fault):
    content = broken(exported(trained=True).read_bytes(), fault)
    # Without a checksum, as in format 1.
    (tmp_path / "m.onnx").write_bytes(re.sub(rb'"sha256:\w+"', b"null".ljust(73), content))
    with pytest.raises(WheatedgeError, match="on the probe image"):
        build_engine(tmp_path / "m.onnx", tmp_path / "m.engine")
    assert not (tmp_path / "m.engine").exists()


def test_what_tensorrt_cannot_take_is_refused_with_the_reason(tmp_path):
    with pytest.raises(WheatedgeError, match="--target tensorrt"):
        build_engine(exported(precision="int8"), tmp_path / "m.engine")
    model = onnx.load(exported())
    model.graph.node[5].op_type = "Thresh"
    with pytest.raises(WheatedgeError, match="could not read the graph"):
        compile_plan(model.SerializeToString(), {})
    with pytest.raises(WheatedgeError, match=r"could not build the engine: .*profile"):
        compile_plan(exported().read_bytes(), {})
