"""The engine's check, on the bundled model with real half-precision tensors."""

from functools import cache

import numpy as np
import onnx
import pytest
import torch

from tests.export.faults import SAMPLING_FAULTS, broken
from tests.export.in_torch import InTorch
from wheatedge.export.grid_sample import without_grid_sample
from wheatedge.export.precision import convert
from wheatedge.export.runtime.agreement import disagreement
from wheatedge.export.runtime.probe import Probe
from wheatedge.export.source import load_source

IMAGES = 2
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
pytestmark = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_cuda])]
)


@cache
def model_and_probe(precision):
    model = convert(load_source("bundled").model, precision, "tensorrt", None)
    return model, Probe.record(model.open(), IMAGES)


def verdict(precision, proto, device):
    """The probe's, after printing how many times each tolerance the run needs."""
    model, probe = model_and_probe(precision)
    runtime, runs = InTorch(proto, model.info, device), []
    run = runtime.run
    runtime.run = lambda images: runs.append(run(images)) or runs[0]
    fault = probe.fault(runtime, IMAGES)
    for each in probe.tolerances:
        for times in np.geomspace(1 / 64, 64, 25):
            scaled = each._replace(box=times * each.box, logit=times * each.logit)
            if not disagreement(probe.expected, runs[0], scaled):
                break
        print(f"{precision} on {device} needs {times:.2f} times {each}")
    return fault


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_honest_rounding_passes(precision, device, request):
    # As TensorRT computes FP32. Convolutions do so already.
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    graph = without_grid_sample(model_and_probe(precision)[0].proto)
    assert verdict(precision, graph, device) is None


@pytest.mark.parametrize(
    ("precision", "fault"),
    [*(("fp16", fault) for fault in SAMPLING_FAULTS), ("int8", "nearest sampling")],
)
def test_faults_in_sampling_are_found(precision, fault, device):
    graph = broken(model_and_probe(precision)[0].proto.SerializeToString(), fault)
    assert verdict(precision, onnx.load_from_string(graph), device)
