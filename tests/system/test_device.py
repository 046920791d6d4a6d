"""The rules for choosing a device. The GPU is a stand-in, but the libraries are the real ones."""

from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import torch

from wheatedge import Detector, WheatedgeError
from wheatedge.data.synthetic import draw_field
from wheatedge.system import device
from wheatedge.system.device import Gpu, find_gpu, name_device, open_on, resolve_device

without_gpu = pytest.mark.skipif(find_gpu() is not None, reason="this machine has a GPU")


@pytest.fixture
def two_gpus(monkeypatch):
    gpus = {index: Gpu(f"Card {index}", "8.9", False) for index in range(2)}
    monkeypatch.setattr(device, "find_gpu", lambda index=0: gpus.get(index))


@pytest.mark.parametrize(
    ("asked", "chosen", "name"),
    [
        (None, "cuda", "cuda (Card 0)"),
        ("auto", "cuda", "cuda (Card 0)"),
        ("CPU", "cpu", "the CPU"),
        (torch.device("cuda", 1), "cuda:1", "cuda:1 (Card 1)"),
    ],
)
def test_a_device_is_chosen_and_named(two_gpus, asked, chosen, name):
    assert open_on(asked, str) == chosen
    assert name_device(chosen) == name


@pytest.mark.parametrize("asked", ["gpu", "", "cuda:", "cuda:-1", "cuda:01", 0, "cuda:2"])
def test_what_names_no_device_here_is_refused(two_gpus, asked):
    with pytest.raises(WheatedgeError, match=r"must be auto|no such GPU"):
        open_on(asked, str)


@without_gpu
def test_without_a_gpu_only_auto_takes_the_cpu(caplog):
    assert (resolve_device(), Detector().device, caplog.text) == ("cpu", "cpu", "")
    with pytest.raises(WheatedgeError, match="no NVIDIA GPU"):
        Detector(device="cuda")


@without_gpu
@pytest.mark.parametrize(
    ("open_", "reason"),
    [
        (resolve_device, "torch"),
        (lambda asked: Detector(device=asked).device, "onnxruntime-gpu"),
    ],
)
def test_a_library_that_cannot_use_the_gpu_says_so(two_gpus, caplog, open_, reason):
    assert open_("auto") == "cpu"
    assert reason in caplog.text
    with pytest.raises(WheatedgeError, match=f"cuda cannot be used: .*{reason}"):
        open_("cuda")


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_own_quiet_fall_to_the_cpu_is_caught(two_gpus, monkeypatch):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    with pytest.raises(WheatedgeError, match="could not load the CUDA"):
        Detector(device="cuda")


def driver(monkeypatch, version=13000, capability=(8, 9), status=0):
    """`find_gpu`, on a stand-in for libcuda."""
    answers = {75: capability[0], 76: capability[1], 18: 0}
    library = Mock(**{"cuInit.return_value": status, "cuDeviceGet.return_value": 0})
    library.cuDriverGetVersion = lambda out: setattr(out._obj, "value", version)
    library.cuDeviceGetAttribute = lambda out, which, _: setattr(out._obj, "value", answers[which])
    monkeypatch.setattr(device.ctypes, "CDLL", lambda name: library)
    monkeypatch.setattr(device, "find_gpu", find_gpu.__wrapped__)
    return device.find_gpu()


@pytest.mark.parametrize(
    ("version", "capability", "extra"),
    [(13020, (7, 5), "dali"), (12080, (9, 0), "dali-cu12"), (13000, (7, 0), "dali-cu12")],
)
def test_the_extra_suits_the_driver_and_the_gpu(monkeypatch, version, capability, extra):
    driver(monkeypatch, version, capability)
    assert device.extra_for_gpu("dali") == extra


@pytest.mark.parametrize(("status", "is_told"), [(100, False), (803, True)])
def test_a_driver_that_does_not_start_is_reported(monkeypatch, caplog, status, is_told):
    assert driver(monkeypatch, status=status) is None
    assert ("GPU is not used" in caplog.text) == is_told


def test_an_engine_is_not_run_elsewhere_than_asked(tmp_path):
    (tmp_path / "model.engine").write_text("a plan")
    with pytest.raises(WheatedgeError, match="not on cpu"):
        Detector(tmp_path / "model.engine", device="cpu")


@pytest.mark.gpu
@pytest.mark.skipif(
    not find_gpu() or "CUDAExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs a GPU and onnxruntime-gpu",
)
def test_an_onnx_file_finds_on_a_gpu_what_it_finds_on_the_cpu():
    photo = draw_field(2048, 160, head_length=100)[0]
    on_cpu, on_gpu = (Detector(scale=0.75, device=name)(photo, 0) for name in ("cpu", "cuda"))
    assert np.allclose(on_gpu.scores[:100], on_cpu.scores[:100], atol=0.02)
