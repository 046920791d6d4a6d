"""Labels, and the detections of an imperfect model."""

from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections


def truth(boxes=(), labels=None, domain=""):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    labels = np.zeros(len(boxes)) if labels is None else labels
    return Sample(Path("a.jpg"), boxes, np.array(labels, np.int64), domain)


def found(boxes=(), scores=0.9, labels=None):
    sample = truth(boxes, labels)
    return Detections(sample.boxes_xyxy, np.full(len(sample.labels), scores, "f"), sample.labels)


def grid(count):
    corners = np.stack(np.divmod(np.arange(count), 50), axis=1) * 20
    return np.hstack([corners, corners + 15])


def random_boxes(rng, count):
    corners = rng.uniform(0, 400, (count, 2))
    return np.hstack([corners, corners + rng.uniform(20, 80, (count, 2))])


def noisy_model(seed, images=8, classes=1, strays=110):
    """Misses, repeats, strays, tied scores, and images that are empty on either side."""
    rng = np.random.default_rng(seed)
    detections, samples = [], []
    for index in range(images):
        count = 0 if index % 7 == 1 else rng.integers(10, 50)
        sample = truth(
            random_boxes(rng, count), rng.integers(classes, size=count), "abb"[index % 3]
        )
        seen, again = (np.flatnonzero(rng.random(count) < share) for share in (0.9, 0.2))
        near = np.concatenate([seen, again])
        moved = sample.boxes_xyxy[near] + rng.normal(0, 3, (len(near), 4))
        log_odds = [rng.normal(0.7, 1, len(seen)), rng.normal(-2.5, 1, len(again) + strays)]
        detected = found(
            np.vstack([moved, random_boxes(rng, strays)]),
            (1 / (1 + np.exp(-np.concatenate(log_odds)))).round(2),
            np.concatenate([sample.labels[near], rng.integers(classes, size=strays)]),
        )
        detections.append(found() if index == 2 else detected)
        samples.append(sample)
    return detections, samples
