"""From a torch model to an FP32 ONNX graph that is known to give the same outputs."""

import logging
import warnings
from dataclasses import replace

import numpy as np
import onnx
import onnxscript.optimizer
import torch

from wheatedge.errors import WheatedgeError
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.runtime.agreement import EXACT, disagreement
from wheatedge.export.runtime.base import BATCH_AXIS, INPUT_NAME, RawOutputs
from wheatedge.export.runtime.probe import draw_tile, repeated
from wheatedge.export.runtime.torch_runtime import run_network
from wheatedge.model.architecture import check_size
from wheatedge.model.deploy import deployable
from wheatedge.model.network import WHDETR
from wheatedge.model_info import ModelInfo

# From 20 on, many TensorRT versions run GridSample's "linear" as nearest, and say nothing.
# Below 17, LayerNorm is split into steps that overflow in FP16.
OPSET = 19


def trace(
    model: WHDETR,
    info: ModelInfo,
    size: int | None = None,
    queries: int | None = None,
    decoder_layers: int | None = None,
) -> OnnxModel:
    size = info.input_size if size is None else size
    check_size(size)
    network = deployable(model, queries, decoder_layers).cpu()
    images = np.concatenate([repeated(draw_tile(info, seed), size) for seed in (0, 1)])
    expected = run_network(network, torch.from_numpy(images))
    if not all(np.isfinite(output).all() for output in expected):
        raise WheatedgeError("The model gives NaN or infinity, so its training diverged.")

    changed = {"queries": queries, "decoder_layers": decoder_layers}
    architecture = info.architecture | {name: value for name, value in changed.items() if value}
    info = replace(info, input_size=size, architecture=architecture)
    traced = OnnxModel(_to_onnx(network, torch.from_numpy(images)), info)

    # Batches other than the traced one, because a size that became a constant shows only there.
    runtime = traced.open()
    for batch in ([0], [1, 0, 1]):
        if fault := disagreement(expected.of(batch), runtime.run(images[batch]), EXACT):
            raise WheatedgeError(f"The ONNX graph differs from the torch model: {fault}.")
    return traced


def _to_onnx(network: torch.nn.Module, images: torch.Tensor) -> onnx.ModelProto:
    # The exporter remarks on its own internals, which a user cannot act on.
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (images,),
            input_names=[INPUT_NAME],
            output_names=RawOutputs._fields,
            dynamic_shapes=({0: torch.export.Dim(BATCH_AXIS)},),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # Above the default limits, positions and anchors would be computed on every frame.
    onnxscript.optimizer.optimize(program.model, input_size_limit=2**24, output_size_limit=2**24)
    proto = program.model_proto
    graph = proto.graph
    # These hold stack traces, with the paths of the exporting machine.
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    return proto
