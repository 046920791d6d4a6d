from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.export.models import exported, fields
from wheatedge.export.fp16 import choose_full_nodes, to_fp16
from wheatedge.export.graph import Graph
from wheatedge.export.int8.quantise import to_int8
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.precision import convert
from wheatedge.export.runtime.onnx_runtime import open_session
from wheatedge.export.source import load_source
from wheatedge.model.architecture import PRESETS

IMAGES = list(fields(6, 32)[:, None])


def small_network(seed=0, gain=1.0, unevenness=1.0):
    """One of each of the network's parts. `unevenness` spreads its channels' ranges."""
    rng = np.random.default_rng(seed)
    nodes, tensors = [], []

    def add(op_type, inputs, output, **attributes):
        names = [x if isinstance(x, str) else f"{output}.{i}" for i, x in enumerate(inputs)]
        named = zip(inputs, names, strict=True)
        tensors.extend(numpy_helper.from_array(x, name) for x, name in named if x is not name)
        nodes.append(helper.make_node(op_type, names, [output], **attributes))

    def conv(name, source, weight, activate=True, **attributes):
        bias = rng.normal(0, 0.1, len(weight)) * np.abs(weight).mean(axis=(1, 2, 3))
        inputs = [source, weight.astype(np.float32), bias.astype(np.float32)]
        pads = [weight.shape[2] // 2] * 4
        add("Conv", inputs, f"{name}.raw" if activate else name, pads=pads, **attributes)
        if activate:
            add("Relu", [f"{name}.raw"], name)

    add("Cast", ["images"], "floats", to=TensorProto.FLOAT)
    add("Transpose", ["floats"], "pixels", perm=[0, 3, 1, 2])
    spread = np.geomspace(1, unevenness, 16).reshape(-1, 1, 1, 1)
    conv("stem", "pixels", rng.normal(0.001, 0.002, (8, 3, 3, 3)), strides=[2, 2])
    conv("wide", "stem", rng.normal(0.1, 0.4, (16, 8, 1, 1)) * spread * gain)
    conv("deep", "wide", rng.normal(0.1, 0.3, (16, 1, 3, 3)) / spread, group=16)
    conv("narrow", "deep", rng.normal(0, 0.3, (8, 16, 1, 1)) / gain, activate=False)
    add("Add", ["stem", "narrow"], "sum")
    add("MaxPool", ["sum"], "pooled", kernel_shape=[3, 3], strides=[3, 3], ceil_mode=1)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    add("Resize", ["pooled", "", "", np.array([1, 8, 16, 16])], "large", mode="nearest", **nearest)
    add("Mul", [np.array(0.4, np.float32), "large"], "weighed")
    for name in ("sum", "weighed"):
        add("Unsqueeze", [name, np.array([2])], f"{name}.5d")
    add("Concat", ["sum.5d", "weighed.5d"], "stacked", axis=2)
    add("Reshape", ["stacked", np.array([1, 16, 16, 16])], "shuffled")
    add("Concat", ["shuffled", "stem"], "joined", axis=1)
    conv("tower", "joined", rng.normal(0.05, 0.3, (8, 24, 1, 1)))
    add("Reshape", ["tower", np.array([1, 8, 256])], "flat")
    add("Transpose", ["flat"], "tokens", perm=[0, 2, 1])
    add("MatMul", ["tokens", rng.normal(0, 0.3, (8, 4)).astype(np.float32)], "out")
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, (1, 32, 32, 3))],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, (1, 256, 4))],
        tensors,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)


def relative_error(converted, original, open_converted=ReferenceEvaluator):
    """By ONNX's NumPy statement of each operator, which really computes in FP16."""
    feed = {"images": fields(7, 32)[6:]}
    (actual,) = open_converted(converted).run(None, feed)
    (expected,) = ReferenceEvaluator(original).run(None, feed)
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


def test_gathered_cells_are_numbered_in_fp32(monkeypatch, tmp_path):
    """FP16 counts only to 2,048, and P3 has more cells wherever values are projected late."""
    shape = {
        "backbone": PRESETS["wh-detr-n"].backbone,
        "width": 32,
        "heads": 2,
        "decoder_layers": 1,
    }
    monkeypatch.setitem(PRESETS, "late", PRESETS["wh-detr-l"].changed(**shape))
    convert(load_source("late", 512).model, "fp16", "tensorrt", None).save(tmp_path / "late.onnx")
    model, types = types_of(tmp_path / "late.onnx")
    casts = [node for node in model.graph.node if node.op_type == "Cast"]
    numbered = [node for node in casts if types.get(node.output[0]) == TensorProto.INT64]
    assert {types[node.input[0]] for node in numbered} == {TensorProto.FLOAT}
    assert not any(node.input[0].startswith("Cast.") for node in numbered)


@pytest.mark.parametrize("target", ["cpu", "tensorrt"])
@pytest.mark.parametrize("seed", range(3))
def test_int8_stays_close_even_when_channels_are_uneven(target, seed):
    original = small_network(seed, unevenness=50)
    converted = to_int8(Graph(original), IMAGES, target)
    onnx.checker.check_model(converted, full_check=True)
    opener = (
        ReferenceEvaluator
        if target == "tensorrt"
        else lambda m: open_session(m.SerializeToString())
    )
    assert 0 < relative_error(converted, original, opener) < 0.03


def test_the_cpu_form_stays_in_integers_from_the_pixels_to_the_pyramid():
    found = Counter(node.op_type for node in onnx.load(exported(precision="int8")).graph.node)
    assert found["QLinearConv"] > 20 and found["Conv"] <= 1
    assert found["QuantizeLinear"] <= 1  # After AIFI.


def test_the_large_preset_has_a_cpu_form_too():
    model = OnnxModel.load(exported("wh-detr-l", "int8"))
    kinds = Counter(node.op_type for node in model.proto.graph.node)
    assert kinds["QLinearConv"] > 5 * kinds["Conv"]
    outputs = model.open().run(fields(2))
    assert all(np.isfinite(output).all() for output in outputs)


def test_a_cpu_runs_the_tensorrt_form_without_overflowing_its_integer_kernels():
    original = small_network()
    converted = to_int8(Graph(original), IMAGES, "tensorrt")
    session = open_session(converted.SerializeToString(), as_written=True)
    assert relative_error(converted, converted, lambda _: session) < 0.005


def test_the_tensorrt_form_is_symmetric_with_float_biases():
    model, types = types_of(exported(precision="int8", target="tensorrt"))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    zeros = [constants[node.input[2]] for node in model.graph.node if "uantize" in node.op_type]
    assert len(zeros) > 60
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    biases = {types[n.input[2]] for n in model.graph.node if n.op_type == "Conv" and n.input[2:]}
    assert biases <= {TensorProto.FLOAT16, TensorProto.FLOAT}
