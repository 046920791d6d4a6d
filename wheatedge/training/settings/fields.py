"""Everything that decides a training run, as plain data."""

import math
from dataclasses import dataclass
from typing import Any

from wheatedge.errors import WheatedgeError
from wheatedge.model.architecture import SIZE_MULTIPLE, Architecture, check_size
from wheatedge.options import Options, one_of, whole, within

# At the full rate, a small set undoes much of what a model knew of its classes.
_TUNING_RATE = 0.2
_DEFAULT_EPOCHS, _FEWEST_DEFAULT_BATCHES = 50, 2000
_TRAINED_IMAGES_TO_ONE_VALIDATED, _FEWEST_VALIDATIONS = 60, 3
# A GPU speeds training up far more than it does scoring and plotting.
_GPU_TRAINING_LEAD = 10


@dataclass(frozen=True)
class Settings(Options):
    """The defaults are those of `wh-detr-n` from pretrained weights on a CPU."""

    size: int = whole(512, 1, 10**6)
    epochs: int | None = whole(None, 1, 10**6)
    minutes: float | None = within(None, 0.001, 10**6)
    seed: int = whole(0, 0, 2**31 - 1)

    crop: tuple[float, float] = within((0.5, 0.625), 0.1, 1)
    """The side of a training crop as a share of `size`, in the first and in the last epoch."""
    batch_size: int = whole(6, 1, 4096)
    """For each process."""
    accumulate: int = whole(1, 1, 4096)
    """Batches to one optimiser step."""
    precision: str = one_of("auto", ("auto", "32-true", "bf16-mixed", "16-mixed"))
    cuda_graphs: bool = one_of(True, (False, True))
    """On one GPU, record a step's kernels once and replay them."""
    loader: str = one_of("auto", ("auto", "dali", "thin"))
    cache: str = one_of("auto", ("auto", "gpu", "ram", "disk", "stream"))

    optimizer: str = one_of("muon", ("muon", "muon-head", "adamw", "adam"))
    """`muon-head` is for a large pretrained backbone, which gets AdamW and frozen norms."""
    learning_rate: float = within(0.002, 0, 10)
    backbone_rate: float = within(1.0, 0, 10)
    """The backbone's learning rate, as a share of the rest's."""
    weight_decay: float = within(0.02, 0, 10)
    schedule: str = one_of("trapezoid", ("trapezoid", "cosine", "plateau"))
    ema_share: float = within(0.05)
    """The saved weights average about this last share of the steps so far; 0 saves the latest."""

    score_loss: str = one_of("matchability", ("matchability", "varifocal", "hit"))
    added_loss: str = one_of("eiou", ("eiou", "ciou", "wiou", "none"))
    """Added to RT-DETR's L1 and GIoU, at `eiou_weight`."""
    eiou_weight: float = within(1.0, 0, 100)
    eiou_alpha: float = within(1.0, 0, 100)
    eiou_beta: float = within(1.0, 0, 100)
    denoising: int = whole(0, 0, 10_000)
    """About how many noised copies of true boxes each image must restore."""
    teacher_weight: float = within(1.0, 0, 100)
    """Of the loss against the teachers. At 0 they only label the unlabelled photos."""

    validate_every: int | None = whole(None, 1, 10**6)
    """In epochs. None keeps it to a small share of the time, or is 1 where patience counts."""
    keep: str = one_of("best", ("best", "last"))
    """Which model is saved. A val split from the training sites cannot judge for other sites."""
    patience: int | None = whole(None, 1, 10**6)
    """Stop after this many validations without a better model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self.size)
        if self.epochs and self.minutes:
            raise WheatedgeError("Give --epochs or --minutes, not both.")

    def crop_size(self, progress: float) -> int:
        first, last = self.crop
        side = self.size * (first + (last - first) * progress)
        return SIZE_MULTIPLE * max(4, round(side / SIZE_MULTIPLE))


PROTOCOLS: dict[str, dict[str, Any]] = {
    "wh-detr-paper": {
        "crop": (1.0, 1.0),
        "recipe": "wh-detr",
        "pretrained": False,
        "size": 1024,
        "epochs": 100,
        "batch_size": 8,
        "optimizer": "adam",
        "learning_rate": 1e-4,
        "backbone_rate": 1.0,
        "weight_decay": 0.0,
        "schedule": "cosine",
    },
    "bboxcut-paper": {
        "crop": (1.0, 1.0),
        "recipe": "bboxcut",
        "size": 1024,
        "epochs": 300,
        "batch_size": 16,
        "optimizer": "adam",
        "learning_rate": 1e-5,
        "backbone_rate": 1.0,
        "weight_decay": 1e-4,
        "schedule": "plateau",
        "patience": 10,
    },
}


def defaults_for(
    architecture: dict[str, Any], pretrained: bool, knows_classes: bool, gpu: bool
) -> dict[str, Any]:
    """Where the defaults should differ for this model, start and machine."""
    changes: dict[str, Any] = {}
    if gpu:
        changes |= {"crop": (1.0, 1.0), "batch_size": 16}
    if architecture.get("selection") != "peaks":
        # RT-DETR's own optimiser, which also serves the other large models.
        changes |= {
            "optimizer": "adamw",
            "learning_rate": 2e-4,
            "backbone_rate": 0.1 if pretrained else 1.0,
            "batch_size": 8 if gpu else 2,
        }
    if architecture.get("selection") == "tokens" and pretrained:
        # With AdamW, its neck and decoder learn more slowly than RT-DETR's.
        changes |= {"optimizer": "muon-head", "learning_rate": 0.002, "backbone_rate": 0.025}
    if "backbone" in architecture and Architecture(**architecture).has_vit_backbone:
        # Sides that are whole numbers of its windows, which leave nothing to pad.
        changes |= {"size": 768} | ({} if gpu else {"crop": (0.5, 0.5), "batch_size": 4})
        changes |= {"backbone_rate": 0.04} if pretrained else {}
    if architecture.get("selection") == "tokens":
        changes |= {"score_loss": "varifocal", "denoising": 100}
    if "baseline" in architecture:
        # DETR's boxes are shares of the image, so a crop would teach it other sizes.
        changes |= {"crop": (1.0, 1.0), "learning_rate": 1e-4}
    if knows_classes:
        rate = changes.get("learning_rate", Settings.learning_rate)
        changes["learning_rate"] = _TUNING_RATE * rate
    return changes


def with_length(settings: Settings, training: int, validation: int, gpu: bool) -> Settings:
    """`settings` with a length and a rate of validation that suit these numbers of images."""
    if not settings.epochs and not settings.minutes:
        batches = math.ceil(training / settings.batch_size)
        epochs = max(_DEFAULT_EPOCHS, math.ceil(_FEWEST_DEFAULT_BATCHES / batches))
        settings = settings.changed(epochs=epochs)
    if not settings.validate_every and (settings.patience or settings.schedule == "plateau"):
        settings = settings.changed(validate_every=1)
    if not settings.validate_every:
        # Writing the plots costs about as much as 20 more images.
        every = _TRAINED_IMAGES_TO_ONE_VALIDATED * min(validation + 20, training / 6 + 20)
        every *= _GPU_TRAINING_LEAD if gpu else 1
        every = min(every / training, (settings.epochs or math.inf) / _FEWEST_VALIDATIONS)
        settings = settings.changed(validate_every=math.ceil(every))
    return settings
