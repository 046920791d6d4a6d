"""Lightning's trainer, set up for this machine and for any `torchrun` around it."""

import ctypes
import os
import platform

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment

from wheatedge.errors import WheatedgeError
from wheatedge.system.device import gpu_index
from wheatedge.training.loop.checkpoint import SafeCheckpointIO
from wheatedge.training.settings.fields import Settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def fastest_precision(gpu: bool) -> str:
    """Mixed precision only where the hardware has it: emulated bf16 is many times slower."""
    if gpu:
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native_bf16 else "16-mixed"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"


def keep_freed_memory() -> None:
    """glibc hands large activations back to the kernel, and faults them in again, every step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def make_trainer(
    settings: Settings, device: str, callbacks: list[lightning.Callback]
) -> lightning.Trainer:
    gpu, first_gpu = device != "cpu", gpu_index(device)
    processes = int(os.environ.get("WORLD_SIZE", 1))
    on_this_host = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if gpu and torch.cuda.device_count() < first_gpu + on_this_host:
        raise WheatedgeError(f"There are fewer GPUs here than the {on_this_host} processes.")
    is_launched = TorchElasticEnvironment.detect()
    environment = TorchElasticEnvironment() if is_launched else LightningEnvironment()
    precision = fastest_precision(gpu) if settings.precision == "auto" else settings.precision
    return lightning.Trainer(
        accelerator="cuda" if gpu else "cpu",
        devices=list(range(first_gpu, first_gpu + on_this_host)) if gpu else on_this_host,
        num_nodes=processes // on_this_host,
        strategy="ddp" if is_launched else "auto",
        precision=precision,  # type: ignore[arg-type]
        accumulate_grad_batches=settings.accumulate,
        max_epochs=-1,  # The supervisor stops the run.
        callbacks=callbacks,
        # Named, or Lightning would take any SLURM run for a distributed run.
        plugins=[SafeCheckpointIO(), environment],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
