import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.export.models import fields
from tests.stored.conftest import stored  # noqa: F401
from wheatedge.bundled import locate
from wheatedge.export.grid_sample import without_grid_sample
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.agreement import EXACT, disagreement
from wheatedge.export.runtime.onnx_runtime import open_session


@pytest.mark.parametrize("seed", range(10))
def test_gathers_equal_grid_sample_inside_on_and_beyond_the_edges(seed):
    rng = np.random.default_rng(seed)
    level = rng.normal(size=rng.integers(1, 7, 4)).astype(np.float32)
    grid = rng.normal(size=(len(level), 30, 3, 2)).astype(np.float32)
    grid[:, :6] = rng.choice([-1e9, -1, 0, 1, 1e9], grid[:, :6].shape)
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)
        for name in ("level", "grid", "out")
    ]
    node = helper.make_node("GridSample", ["level", "grid"], ["out"])
    graph = helper.make_graph([node], "one", ends[:2], ends[2:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    actual, expected = (
        open_session(each.SerializeToString()).run(None, {"level": level, "grid": grid})
        for each in (without_grid_sample(model), model)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("is_released", [True, False])
def test_a_whole_model_gives_the_same_outputs(is_released, stored):  # noqa: F811
    model = OnnxModel.load(stored / "models/model.onnx" if is_released else locate("bundled"))
    rewritten = OnnxModel(without_grid_sample(model.proto), model.info)
    onnx.checker.check_model(rewritten.proto, full_check=True)
    assert "GridSample" not in {node.op_type for node in rewritten.proto.graph.node}
    images = fields(2, model.info.input_size)
    assert disagreement(model.open().run(images), rewritten.open().run(images), EXACT) is None
