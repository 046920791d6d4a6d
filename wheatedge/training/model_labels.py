"""Labels for unlabelled photos, from one trained model or from several that vote."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import teachers_classes
from wheatedge.inference.detector import Detector
from wheatedge.metrics.matching import box_iou
from wheatedge.training.data import MODEL_LABELLED_DOMAIN

_SAME_OBJECT_IOU = 0.55
_LEAST_VOTE = 0.25
"""As a share of its teacher's threshold. Fainter boxes would only slow the vote."""


def label_photos(
    photos: Sequence[Path],
    class_names: tuple[str, ...],
    teachers: Sequence[str | Path],
    device: str,
    say: Callable[[str], object],
) -> list[Sample]:
    """Each teacher finds objects as `count` does."""
    if not teachers:
        raise WheatedgeError("--unlabelled needs a model to label them: add --teacher MODEL.")
    votes = []
    for teacher in teachers:
        say(f"Labelling {len(photos):,} photos with {teacher}.")
        with Detector(teacher, photos=len(photos), device=device) as detector:
            votes.append(_votes(detector, photos, class_names))
    fused = (fuse(each).above(1) for each in zip(*votes, strict=True))
    return [
        Sample(path, found.boxes_xyxy, found.labels, MODEL_LABELLED_DOMAIN)
        for path, found in zip(photos, fused, strict=True)
    ]


def fuse(votes: Sequence[Detections]) -> Detections:
    """Boxes of one object from several models become their weighted mean, with the mean score.

    A model that has no box for an object gives it a score of zero.
    """
    boxes, totals, labels = votes[0].boxes_xyxy.copy(), votes[0].scores.copy(), votes[0].labels
    for vote in votes[1:]:
        is_free, is_new = np.ones(len(boxes), bool), np.ones(len(vote), bool)
        for index in np.argsort(-vote.scores) if len(boxes) else ():
            box, score = vote.boxes_xyxy[index], vote.scores[index]
            is_same = box_iou(box[None], boxes)[0] > _SAME_OBJECT_IOU
            rivals = totals * (is_same & is_free & (labels == vote.labels[index]))
            if rivals[twin := rivals.argmax()]:
                totals[twin] += score
                boxes[twin] += (box - boxes[twin]) * score / totals[twin]
                is_free[twin] = is_new[index] = False
        boxes = np.concatenate([boxes, vote.boxes_xyxy[is_new]])
        totals = np.concatenate([totals, vote.scores[is_new]])
        labels = np.concatenate([labels, vote.labels[is_new]])
    return Detections(boxes, totals / np.float32(len(votes)), labels)


def _votes(
    detector: Detector, photos: Sequence[Path], class_names: tuple[str, ...]
) -> list[Detections]:
    """In the data's classes, and with scores in units of the teacher's own threshold."""
    matched = teachers_classes(detector.path, detector.info, class_names)
    label_in_data = np.full(len(detector.info.class_names), -1)
    label_in_data[matched] = np.arange(len(matched))

    votes = []
    for found in detector(list(photos), _LEAST_VOTE * detector.threshold):
        scores, labels = found.scores / np.float32(detector.threshold), label_in_data[found.labels]
        votes.append(Detections(found.boxes_xyxy, scores, labels)[labels >= 0])
    return votes
