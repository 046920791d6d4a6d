"""What an export cost in accuracy, and the refusal of too much."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import in_model_classes
from wheatedge.evaluation.scoring import Evaluation, predict_at_one_scale
from wheatedge.export.runtime.base import Runtime
from wheatedge.tables import explained

MAX_AP50_LOSS = 0.01
MAX_COUNT_CHANGE = 0.1


def check_scores(
    before: Runtime,
    after: Runtime,
    labelled: Dataset,
    max_loss: float,
    say: Callable[[str], object],
) -> float:
    """Score both on the labels, and return the threshold that suits `after`."""
    labelled = in_model_classes(labelled, before.info.class_names)
    found = predict_at_one_scale(before, after, [sample.path for sample in labelled.samples])
    old = Evaluation(labelled, found[0], before.info.threshold).overall
    tuned = Evaluation.tuned(labelled, found[1])
    new, threshold = tuned.overall, tuned.threshold
    say(
        explained(
            f"On {len(labelled)} {labelled.samples[0].split} images: "
            f"AP50 {old.ap50:.4f} -> {new.ap50:.4f}, "
            f"count error {old.count_mae:.2f} -> {new.count_mae:.2f}, "
            f"threshold {before.info.threshold:.3g} -> {threshold:.3g}."
        )
    )
    if old.ap50 - new.ap50 > max_loss:
        raise WheatedgeError(
            f"AP50 fell by {old.ap50 - new.ap50:.4f}, over the limit of {max_loss:g}, so nothing "
            "was written: keep more precision, or raise --max-loss."
        )
    return threshold


def check_counts(
    before: Runtime, after: Runtime, photos: Sequence[Path], say: Callable[[str], object]
) -> None:
    """Without labels, only the two models' counts can be compared."""
    old, new = (
        np.array([len(heads.above(before.info.threshold)) for heads in found])
        for found in predict_at_one_scale(before, after, photos)
    )
    change = np.abs(new - old).sum() / max(old.sum(), len(photos))
    say(
        f"The photos have no labels, so accuracy was not measured; on {len(photos)} of them, "
        f"counts moved by {change:.1%}."
    )
    if change > MAX_COUNT_CHANGE:
        raise WheatedgeError(
            f"Counts moved by over {MAX_COUNT_CHANGE:.0%}, so nothing was written: keep more "
            "precision, or give labelled data to measure the loss."
        )
