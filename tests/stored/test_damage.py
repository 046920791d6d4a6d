"""A damaged model file is refused, by its checksum or, in format 1, by its probe."""

import random

import onnx
import pytest

from wheatedge import Detector, WheatedgeError
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.model.file import load_network, save_model


@pytest.fixture(params=["model.onnx", "model.safetensors"])
def written(request, stored, tmp_path):
    source, path = stored / "models" / request.param, tmp_path / request.param
    if path.suffix == ".onnx":
        OnnxModel.load(source).save(path)
    else:
        save_model(*load_network(source), path)
    assert Detector(path).info == Detector(source).info
    return path


def test_one_changed_bit_is_found(written):
    content = written.read_bytes()
    in_threshold = content.index(b"0.", content.index(b"threshold")) + 2
    for place in [in_threshold, *random.Random(0).sample(range(len(content)), 5)]:
        written.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(WheatedgeError, match=r"damaged|not a"):
            Detector(written)


def test_export_does_not_give_a_damaged_model_a_new_checksum(written, run):
    content = bytearray(written.read_bytes())
    content[content.index(b"0.", content.index(b"threshold")) + 2] ^= 1
    written.write_bytes(content)
    assert "is damaged" in run(f"export {written} --precision fp16 --out half.onnx")[0]


def test_zeroed_weights_in_format_1_fail_the_probe(stored, tmp_path):
    proto = onnx.load(stored / "models/model.onnx")
    name = next(node for node in proto.graph.node if node.op_type == "Conv").input[1]
    weights = next(tensor for tensor in proto.graph.initializer if tensor.name == name)
    weights.raw_data = bytes(len(weights.raw_data))
    onnx.save(proto, tmp_path / "zeroed.onnx")
    with pytest.raises(WheatedgeError, match="damaged: on its probe image"):
        Detector(tmp_path / "zeroed.onnx")
