"""What an export cost in accuracy, and the refusal of too much."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.detector import Detector
from wheatedge.inference.evaluate import in_model_classes
from wheatedge.inference.prefetch import prefetch
from wheatedge.inference.source import ArraySource
from wheatedge.metrics.scores import score
from wheatedge.metrics.threshold import choose_threshold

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
    samples = in_model_classes(labelled, before.info.class_names)
    found_before, found_after = _detect(before, after, [sample.path for sample in samples])
    threshold = choose_threshold(found_after, samples)
    old = score(found_before, samples, before.info.threshold)
    new = score(found_after, samples, threshold)
    say(
        f"On {len(samples)} {samples[0].split} images: AP50 {old.ap50:.4f} -> {new.ap50:.4f}, "
        f"count error {old.count_mae:.2f} -> {new.count_mae:.2f}, "
        f"threshold {before.info.threshold:.3g} -> {threshold:.3g}."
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
        for found in _detect(before, after, photos)
    )
    change = np.abs(new - old).sum() / max(old.sum(), len(photos))
    say(
        f"The photos have no labels, so AP50 was not measured; on {len(photos)} of them, counts "
        f"moved by {change:.1%}."
    )
    if change > MAX_COUNT_CHANGE:
        raise WheatedgeError(
            f"Counts moved by over {MAX_COUNT_CHANGE:.0%}, so nothing was written: keep more "
            "precision, or give labelled data to measure the loss."
        )


def _detect(
    before: Runtime, after: Runtime, photos: Sequence[Path]
) -> tuple[list[Detections], list[Detections]]:
    """Both see each photo at one scale: a search that ended elsewhere would pass for a loss."""
    detector = Detector(before)

    def both(path: Path) -> tuple[Detections, Detections]:
        photo = ArraySource(read_image(path))
        found, scale = detector.find(photo, 0)
        return found, Detector(after, scale=scale).find(photo, 0)[0]

    pairs = list(prefetch(both, photos, detector.threads))
    return [old for old, _ in pairs], [new for _, new in pairs]
