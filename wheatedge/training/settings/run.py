"""From a user's options to a run: its data and every decision, fixed before the first step."""

import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from wheatedge import bundled
from wheatedge.augment.recipe import RECIPES, Recipe, resolve_recipe
from wheatedge.data.dataset import Dataset, Sample, spread
from wheatedge.errors import WheatedgeError
from wheatedge.model.build import Network
from wheatedge.model_info import ModelInfo
from wheatedge.options import as_changes
from wheatedge.system.device import resolve_device
from wheatedge.training.settings.data_scale import describe
from wheatedge.training.settings.fields import PROTOCOLS, Settings, defaults_for, with_length
from wheatedge.training.settings.start import Start, TunedModel

_OWN_LOSS = {"score_loss", "added_loss", "eiou_weight", "eiou_alpha", "eiou_beta", "denoising"}
_FEWEST_VALIDATED, _VALIDATED_A_MINUTE = 100, 250


@dataclass(frozen=True)
class Stored:
    """What a run folder has already decided. It stands in for today's presets and defaults."""

    start: Start
    recipe: Recipe = RECIPES["quick"]
    settings: dict[str, Any] = field(default_factory=dict)
    scale: dict[str, Any] = field(default_factory=dict)
    val_images: int = 0


@dataclass(frozen=True)
class Run:
    start: Start
    settings: Settings
    recipe: Recipe
    info: ModelInfo
    training: Dataset
    validation: Dataset
    device: str
    teachers: tuple[str, ...] = ()
    """The models that guide every step."""

    def network(self, resumed: bool = False) -> Network:
        torch.manual_seed(self.settings.seed)
        return self.start.network(self.info, self.training, resumed)

    def decisions(self) -> dict[str, dict[str, Any]]:
        """The parts of `settings.json` that must stay the same until the run ends."""
        start, samples = self.start, [*self.training.samples, *self.validation.samples]
        return {
            "model": {"start": start.name, "weights": start.weights, **start.architecture},
            "tuned": start.tuned._asdict() if start.tuned else {},
            "data": {
                "train_images": len(self.training),
                "val_images": len(self.validation),
                "class_names": self.info.class_names,
                "labels_checksum": labels_checksum(samples),
                "photos_checksum": photos_checksum(samples),
            },
            "teachers": {"checksums": [TunedModel.read(name).checksum for name in self.teachers]},
            "scale": {name: getattr(self.info, name) for name in ("source_scale", "object_size")},
            "settings": asdict(self.settings),
            "recipe": asdict(self.recipe),
        }


def resolve_run(
    dataset: Dataset,
    model: str,
    stored: Stored | None = None,
    *,
    protocol: str | None = None,
    device: str = "auto",
    teachers: Sequence[str | Path] = (),
    **options: Any,
) -> Run:
    """Options win over the protocol, that over what is stored, and that over the defaults."""
    if protocol is not None and protocol not in PROTOCOLS:
        raise WheatedgeError(f"The protocols are {' and '.join(PROTOCOLS)}, not {protocol!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    asked: dict[str, Any] = {
        **PROTOCOLS.get(protocol or "", {}),
        **({"epochs": None} if "minutes" in given else {}),
        **given,
    }
    if stored is None or stored.start.name != model:
        stored = Stored(Start.named(model))
    start = stored.start.changed(
        as_changes(asked.pop("network", ())),
        asked.pop("weights", None),
        asked.pop("pretrained", True),
    )
    recipe = resolve_recipe(asked.pop("recipe", stored.recipe))
    recipe = recipe.changed(**as_changes(asked.pop("augment", ())))
    if "baseline" in start.architecture and (unused := _OWN_LOSS & set(asked)):
        raise WheatedgeError(f"{model} has a loss of its own, and takes no {unused.pop()}.")

    training, validation = dataset.split("train"), dataset.split("val")
    if not any(len(sample.labels) for sample in validation.samples):
        raise WheatedgeError("The val split has no boxes to choose a model by: add some to it.")
    device = resolve_device(device)
    gpu, knows_classes = device != "cpu", start.knows(dataset.class_names)
    defaults = defaults_for(start.architecture, start.weights != "random", knows_classes, gpu)
    defaults |= {"size": start.tuned.input_size} if start.tuned else {}
    settings = Settings().changed(**defaults | stored.settings | asked)
    if settings.minutes:  # Scoring a large split could take longer than the whole run may.
        most = max(_FEWEST_VALIDATED, round(_VALIDATED_A_MINUTE * settings.minutes))
        some = tuple(spread(validation.samples, stored.val_images or most))
        if any(len(sample.labels) for sample in some):
            validation = replace(validation, samples=some)
    settings = with_length(settings, len(training), len(validation), gpu)
    info = replace(describe(training, start, settings.size), **stored.scale)
    guides = tuple(map(str, teachers)) if settings.teacher_weight else ()
    suffixes = {bundled.locate(name, ".safetensors").suffix.lower() for name in guides}
    if guides and (suffixes != {".safetensors"} or start.architecture.get("selection") != "peaks"):
        raise WheatedgeError(
            "A teacher guides a wh-detr-n or wh-detr-s, and is a run folder or a .safetensors. "
            "To have any model only label --unlabelled photos, add --set teacher_weight=0."
        )
    return Run(start, settings, recipe, info, training, validation, device, guides)


def labels_checksum(samples: Iterable[Sample]) -> int:
    checksum = 0
    for sample in samples:
        checksum = zlib.crc32(sample.boxes_xyxy.tobytes() + sample.labels.tobytes(), checksum)
    return checksum


def photos_checksum(samples: Iterable[Sample]) -> int:
    """Of their sizes and middles: quick for gigabytes, and the same after a copy or a move."""
    checksum = 0
    for sample in samples:
        with sample.path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(size // 2)
            checksum = zlib.crc32(b"%d %s" % (size, file.read(1 << 14)), checksum)
    return checksum
