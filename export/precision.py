"""From an FP32 model to one of the precision asked for."""

from collections.abc import Iterable
from dataclasses import replace

from wheatedge.errors import WheatedgeError
from wheatedge.export.field_data import CALIBRATION_IMAGES, FieldData, drawn_windows
from wheatedge.export.fp16 import choose_full_nodes, to_fp16
from wheatedge.export.graph import Graph
from wheatedge.export.int8.quantise import to_int8
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.probe import Probe

PRECISIONS = ("fp32", "fp16", "int8")
TARGETS = ("cpu", "tensorrt")
_IMAGES_FOR_RANGES = 8


def check_choices(precisions: Iterable[str], target: str) -> None:
    chosen = [("precision", precision, PRECISIONS) for precision in precisions]
    for name, value, choices in (*chosen, ("target", target, TARGETS)):
        if value not in choices:
            raise WheatedgeError(f"The {name} must be one of {', '.join(choices)}, not {value}.")


def convert(model: OnnxModel, precision: str, target: str, data: FieldData | None) -> OnnxModel:
    """Without `data`, ranges come from drawn images, and INT8 is then good only for timing."""
    if precision == model.info.precision and (precision != "int8" or target == model.target):
        return model
    if model.info.precision != "fp32":
        raise WheatedgeError(
            f"The model is already {model.info.precision} for {model.target}: convert the FP32 one."
        )
    count = CALIBRATION_IMAGES if precision == "int8" else _IMAGES_FOR_RANGES
    images = data.windows(model.open(), count) if data else drawn_windows(model.info)
    proto = to_int8(Graph(model.proto), images, target) if precision == "int8" else model.proto
    # What TensorRT does not run in INT8 it should run in FP16; a CPU gains nothing from that.
    if precision == "fp16" or target == "tensorrt":
        graph = Graph(proto)
        proto = to_fp16(graph, choose_full_nodes(graph, images[:_IMAGES_FOR_RANGES]))
    converted = OnnxModel(proto, replace(model.info, precision=precision), target)

    if precision == "fp16" and (fault := Probe.record(model.open()).fault(converted.open())):
        raise WheatedgeError(f"FP16 changes this model, so keep it in FP32: {fault}.")
    return converted
