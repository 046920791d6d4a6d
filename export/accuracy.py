"""What an export cost in accuracy, and the refusal of too much."""

from collections.abc import Callable

import numpy as np

from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import in_model_classes
from wheatedge.evaluation.scoring import Evaluation, predict_at_one_scale
from wheatedge.export.field_data import FieldData
from wheatedge.export.runtime.base import Runtime
from wheatedge.metrics.threshold import unbiased_threshold
from wheatedge.tables import explained

MAX_AP50_LOSS = 0.01
MAX_COUNT_CHANGE = 0.1


def check_accuracy(
    before: Runtime, after: Runtime, data: FieldData, max_loss: float, say: Callable[[str], object]
) -> float:
    """Return the threshold at which `after` counts as `before` does.

    Labels have no part in it: they would undo a threshold that was chosen for other photos, and
    the gain on these would pass for the export's.
    """
    labelled = data.labelled and in_model_classes(data.labelled, before.info.class_names)
    photos = [sample.path for sample in labelled.samples] if labelled else data.photos
    original, exported = predict_at_one_scale(before, after, photos)
    counts = [len(found.above(before.info.threshold)) for found in original]
    threshold = unbiased_threshold(exported, counts, before.info.threshold)
    if threshold != before.info.threshold:
        say(f"To count as the original does, the threshold becomes {threshold:.3g}.")
    if labelled:
        old = Evaluation(labelled, original, before.info.threshold).overall
        new = Evaluation(labelled, exported, threshold).overall
        say(
            explained(
                f"On {len(labelled)} {labelled.samples[0].split} images: "
                f"AP50 {old.ap50:.4f} -> {new.ap50:.4f}, "
                f"count error {old.count_mae:.2f} -> {new.count_mae:.2f}."
            )
        )
        if old.ap50 - new.ap50 > max_loss:
            raise WheatedgeError(
                f"AP50 fell by {old.ap50 - new.ap50:.4f}, over the limit of {max_loss:g}, so "
                "nothing was written: keep more precision or layers, or raise --max-loss."
            )
        return threshold
    moved = np.subtract([len(found.above(threshold)) for found in exported], counts)
    change = np.abs(moved).sum() / max(sum(counts), len(photos))
    say(
        f"The photos have no labels, so accuracy was not measured; on {len(photos)} of them, "
        f"counts moved by {change:.1%}."
    )
    if change > MAX_COUNT_CHANGE:
        raise WheatedgeError(
            f"Counts moved by over {MAX_COUNT_CHANGE:.0%}, so nothing was written: keep more "
            "precision or layers, or give labelled data to measure the loss."
        )
    return threshold
