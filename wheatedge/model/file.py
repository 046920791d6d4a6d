"""`model.safetensors`: the weights and their description, with no pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from wheatedge.bundled import locate
from wheatedge.errors import WheatedgeError
from wheatedge.files import replacing
from wheatedge.model.architecture import PRESETS, check_size
from wheatedge.model.build import Network, build
from wheatedge.model.network import WHDETR
from wheatedge.model_info import METADATA_KEY, ModelInfo, check_seal, sealed


def save_model(model: Network, info: ModelInfo, path: Path) -> None:
    # Copies, since a file cannot hold one tensor under two names.
    weights = {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}
    with replacing(path) as temporary:
        # Not save_file, which leaves a file that only its owner can read.
        temporary.write_bytes(
            sealed(safetensors.torch.save(weights, {METADATA_KEY: info.to_json()}))
        )


def load_model(name: str | Path) -> tuple[WHDETR, ModelInfo]:
    """As `load_network`, for the work that only a WH-DETR can do."""
    model, info = load_network(name)
    if not isinstance(model, WHDETR):
        raise WheatedgeError(
            f"{name} holds {model.name}, and only WH-DETR can be exported: "
            "count and eval take this file as it is."
        )
    return model, info


def read_info(name: str | Path) -> ModelInfo:
    path = locate(name, ".safetensors")
    if not path.is_file():
        raise WheatedgeError(f"There is no model file at {path}.")
    with _explaining_damage(path), safetensors.safe_open(path, "pt") as file:
        description = (file.metadata() or {}).get(METADATA_KEY, "")
    info = ModelInfo.from_json(description, path)
    check_seal(path, description)
    return info


def load_network(name: str | Path) -> tuple[Network, ModelInfo]:
    """The model in eval mode, on the CPU."""
    path, info = locate(name, ".safetensors"), read_info(name)
    with _explaining_damage(path):
        model = build(info.architecture, len(info.class_names))
        model.load_state_dict(safetensors.torch.load_file(path))
    return model.eval(), info


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, RuntimeError, TypeError) as error:
        raise WheatedgeError(f"{path} is damaged, or is not a wheatedge model file.") from error


def untrained_model(preset: str, size: int) -> tuple[WHDETR, ModelInfo]:
    """A preset with seeded random weights, for timing."""
    check_size(size)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = WHDETR(PRESETS[preset], classes=1)
        # Branches that start at zero would be folded away, and time less than a trained model.
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        # Without statistics of real activations, a deep network's signal dies out or overflows.
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
        coarse = 255 * torch.rand(2, 3, 24, 24)
        model(torch.nn.functional.interpolate(coarse, 256, mode="bilinear"))
    info = ModelInfo(
        architecture=asdict(model.architecture),
        input_size=size,
        class_names=("object",),
        source_size=(size, size),
        source_scale=1.0,
        object_size=32.0,
        threshold=0.5,
        trained=False,
    )
    return model.eval(), info
