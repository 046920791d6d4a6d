"""Mending the boxes that no model could learn from, and counting each."""

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.listing import Entry, Listing
from wheatedge.data.problems import Problems
from wheatedge.data.split_names import SPLITS

_IMAGES_AT_ONCE = 1024
# Fractions written to a few decimals miss the frame's edge by this much, in pixels.
_ROUNDING = 0.1


def notice_corners(listing: Listing) -> None:
    """Mark the set as unusable if its `bbox` values are x1, y1, x2, y2, and not x, y, w, h.

    With corners, the last two numbers always exceed the first two. With true sizes they do so
    only for boxes near the origin.
    """
    for split in SPLITS:
        entries = [
            e for e in listing.entries if e.from_sizes and e.split == split and len(e.labels)
        ]
        # The first images nearly always rule it out, which saves looking at the rest.
        if entries and all(map(_could_be_corners, (entries[:_IMAGES_AT_ONCE], entries))):
            listing.fault = (
                f"The boxes of {entries[0].where} and the rest look like two corners, but bbox is "
                "x, y, width, height: convert them, or use columns xmin, ymin, xmax and ymax."
            )


def _could_be_corners(entries: list[Entry]) -> bool:
    boxes = np.concatenate([entry.boxes_xyxy for entry in entries])
    starts, sizes = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    if (sizes >= starts).all(axis=1).mean() < 0.95 or (2 * starts > sizes).mean() <= 0.5:
        return False
    overhang = any((e.boxes_xyxy[:, 2:] > np.add(_frame(e), 2)).any() for e in entries)
    return overhang or len(np.unique(boxes, axis=0)) > 2


def mend_boxes(listing: Listing) -> None:
    """Order corners, clip to the frame, and drop empty and repeated boxes."""
    entries = [entry for entry in listing.entries if not entry.in_fractions]
    for start in range(0, len(entries), _IMAGES_AT_ONCE):
        _mend(entries[start : start + _IMAGES_AT_ONCE], listing.problems)


def _mend(entries: list[Entry], problems: Problems) -> None:
    owner = np.repeat(np.arange(len(entries)), [len(entry.labels) for entry in entries])
    given = np.concatenate([entry.boxes_xyxy for entry in entries])
    labels = np.concatenate([entry.labels for entry in entries])
    frames = np.array([_frame(entry) * 2 for entry in entries], np.float32)[owner]

    low, high = np.minimum(given[:, :2], given[:, 2:]), np.maximum(given[:, :2], given[:, 2:])
    ordered = np.concatenate([low, high], axis=1)
    boxes = ordered.clip(0, frames)
    empty = (boxes[:, 2] <= boxes[:, 0]) | (boxes[:, 3] <= boxes[:, 1])
    repeated = _repeats(owner, labels, boxes) & ~empty
    for kind, found in {
        "reversed_boxes": (ordered != given).any(axis=1),
        "boxes_outside_frame": (np.abs(boxes - ordered) > _ROUNDING).any(axis=1),
        "empty_boxes": empty,
        "duplicate_boxes": repeated,
    }.items():
        for index, count in zip(*np.unique(owner[found], return_counts=True), strict=True):
            problems.add(kind, f"{entries[index].name}, in {entries[index].where}", int(count))

    kept = ~(empty | repeated)
    boxes, labels = boxes[kept], labels[kept]
    edges = np.searchsorted(owner[kept], np.arange(len(entries) + 1)).tolist()
    for entry, start, stop in zip(entries, edges, edges[1:], strict=False):
        entry.boxes_xyxy, entry.labels = boxes[start:stop], labels[start:stop]


def _frame(entry: Entry) -> tuple[float, float]:
    if entry.header and entry.usable:
        return entry.header.size
    return entry.stated_size or (np.inf, np.inf)


def _repeats(owner: np.ndarray, labels: np.ndarray, boxes: np.ndarray) -> NDArray[np.bool_]:
    """True for each box that equals an earlier one of its image and class."""
    corners = np.ascontiguousarray(boxes).view(np.int64)  # Two float32 in each sort key.
    keys = np.stack([corners[:, 0], corners[:, 1], owner << 32 | labels])
    repeated = np.zeros(len(boxes), bool)
    if np.diff(np.sort(keys[0] * 1_000_003 + keys[1] * 10_007 + keys[2])).all():
        return repeated  # Most sets have none, which one sort shows.
    order = np.lexsort(keys)
    repeated[order[1:]] = (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0)
    return repeated
