from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.export.models import exported, fields
from wheatedge.export.fp16 import choose_full_nodes, to_fp16
from wheatedge.export.graph import Graph
from wheatedge.export.int8 import to_int8

IMAGES = list(fields(6, 32)[:, None])


def small_network(seed=0, gain=1.0, unevenness=1.0):
    """An inverted residual block and a head. `unevenness` spreads its channels' ranges."""
    rng = np.random.default_rng(seed)
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["pixels"], perm=[0, 3, 1, 2]),
    ]
    tensors = []

    def conv(name, source, weight, activate=True, **attributes):
        bias = rng.normal(0, 0.1, len(weight)) * np.abs(weight).mean(axis=(1, 2, 3))
        for part, value in (("w", weight), ("b", bias)):
            tensors.append(numpy_helper.from_array(value.astype(np.float32), f"{name}.{part}"))
        inputs, output = [source, f"{name}.w", f"{name}.b"], f"{name}.raw" if activate else name
        pads = [weight.shape[2] // 2] * 4
        nodes.append(helper.make_node("Conv", inputs, [output], pads=pads, **attributes))
        if activate:
            nodes.append(helper.make_node("Relu", [output], [name]))

    spread = np.geomspace(1, unevenness, 16).reshape(-1, 1, 1, 1)
    conv("stem", "pixels", rng.normal(0, 0.002, (8, 3, 3, 3)))
    conv("wide", "stem", rng.normal(0.1, 0.4, (16, 8, 1, 1)) * spread * gain)
    conv("deep", "wide", rng.normal(0.1, 0.3, (16, 1, 3, 3)) / spread, group=16)
    conv("narrow", "deep", rng.normal(0, 0.3, (8, 16, 1, 1)) / gain, activate=False)
    nodes.append(helper.make_node("Add", ["stem", "narrow"], ["sum"]))
    conv("tower", "sum", rng.normal(0.1, 0.3, (8, 8, 1, 1)))
    conv("out", "tower", rng.normal(0, 0.3, (4, 8, 1, 1)), activate=False)
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, ("batch", 32, 32, 3))],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, ("batch", 4, 32, 32))],
        tensors,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)


def relative_error(converted, original):
    """By ONNX's NumPy statement of each operator, which really computes in FP16."""
    feed = {"images": fields(7, 32)[6:]}
    actual, expected = (ReferenceEvaluator(m).run(None, feed)[0] for m in (converted, original))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def types_of(path):
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    return model, types | {tensor.name: tensor.data_type for tensor in model.graph.initializer}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("gain", [1, 1e6])
def test_fp16_keeps_what_would_overflow_in_fp32(gain):
    original = small_network(gain=gain)
    graph = Graph(original)
    full = choose_full_nodes(graph, IMAGES)
    assert "stem.raw" not in full
    assert relative_error(to_fp16(graph, full), original) < 0.005
    careless = relative_error(to_fp16(graph, graph.geometry()), original)
    assert np.isfinite(careless) == (gain == 1)


@pytest.mark.parametrize("preset", ["wh-detr-n", "wh-detr-l"])
def test_fp16_covers_the_convolutions_and_spares_the_geometry(preset):
    model, types = types_of(exported(preset, "fp16", "tensorrt"))
    found = Counter(
        (node.op_type, types.get(node.input[0])) for node in model.graph.node if node.input
    )
    assert found["Conv", TensorProto.FLOAT] <= 0.1 * found["Conv", TensorProto.FLOAT16]
    for op_type in ("GridSample", "TopK", "Exp"):
        assert found[op_type, TensorProto.FLOAT] and not found[op_type, TensorProto.FLOAT16]


@pytest.mark.parametrize("target", ["cpu", "tensorrt"])
@pytest.mark.parametrize("seed", range(3))
def test_int8_stays_close_even_when_channels_are_uneven(target, seed):
    original = small_network(seed, unevenness=50)
    converted = to_int8(Graph(original), IMAGES, target)
    onnx.checker.check_model(converted, full_check=True)
    assert 0 < relative_error(converted, original) < 0.04


def test_onnx_runtime_runs_the_cpu_form_with_integer_kernels(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(exported(precision="int8"), options)
    found = Counter(node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node)
    assert found["QLinearConv"] > 30
    assert found["Conv"] + found["FusedConv"] <= 2


def test_the_tensorrt_form_is_symmetric_with_float_biases():
    model, types = types_of(exported(precision="int8", target="tensorrt"))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    zeros = [constants[node.input[2]] for node in model.graph.node if "uantize" in node.op_type]
    assert len(zeros) > 60
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    biases = {types[n.input[2]] for n in model.graph.node if n.op_type == "Conv" and n.input[2:]}
    assert biases <= {TensorProto.FLOAT16, TensorProto.FLOAT}
