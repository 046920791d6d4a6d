"""Telling a keyframe's new heads from those that earlier keyframes have counted.

Heads are paired by their places on the ground. One that has no pair is new, unless two keyframes
have shown its place already: the second look finds what blur hid from the first, while more would
give doubtful heads chance after chance, and make the count depend on the camera's speed.
"""

import numpy as np

from wheatedge.detections import Detections
from wheatedge.video.ground import Ground, Head, Keyframe, Link, depth_in
from wheatedge.video.motion import move_points

_LOOKS = 2
# These are in sides of a usual head.
_EDGE = 0.5
_SAME_HEAD = 1.0
_MOST_SHIFT, _AGREEMENT = 2.0, 0.3


def register_heads(
    keyframe: Keyframe, found: Detections, links: list[Link], ground: Ground, counted: int
) -> tuple[list[Head], float]:
    """Record the keyframe's heads. Return the new ones, and the share of it that is new ground."""
    sides = np.sqrt((found.boxes_xyxy[:, 2:] - found.boxes_xyxy[:, :2]).prod(axis=1))
    side = float(np.median(sides)) if len(found) else 1.0
    centres, is_whole = _centres(found.boxes_xyxy, ground.size, side)
    known: dict[int, Head] = {}
    looks, moves = np.zeros(len(found)), []
    for earlier, move in sorted(links, key=lambda link: -link.keyframe.number):
        if not earlier.is_counted:
            continue
        theirs = move_points(np.linalg.inv(move), earlier.centres)
        pairs = _pairs_within(centres[:, 0], theirs[:, 0], (_MOST_SHIFT + _SAME_HEAD) * side)
        offsets = (centres[pairs[:, 0]] - theirs[pairs[:, 1]]) / side
        x, y = shift = _common_shift(offsets)
        moves.append(move @ [[1, 0, -x * side], [0, 1, -y * side], [0, 0, 1]])
        looks += depth_in(move_points(moves[-1], centres), ground.size) > _EDGE * side
        _pair(pairs, np.linalg.norm(offsets - shift, axis=1), earlier.heads, known)

    new: list[Head] = []
    for index in np.lexsort(centres.T).tolist():
        sighting = Head(
            counted + len(new) + 1,
            keyframe.number,
            tuple(found.boxes_xyxy[index].tolist()),
            float(found.scores[index]),
            int(found.labels[index]),
            bool(is_whole[index]),
        )
        if (head := known.get(index)) is not None:
            if (sighting.is_whole, sighting.score) > (head.is_whole, head.score):
                vars(head).update(vars(sighting), number=head.number)
        elif looks[index] < _LOOKS:
            known[index] = sighting
            new.append(sighting)
    keyframe.centres, keyframe.heads = centres[list(known)], list(known.values())
    keyframe.is_counted = True
    return new, ground.share_outside(moves)


def _pairs_within(ours: np.ndarray, theirs: np.ndarray, reach: float) -> np.ndarray:
    """Indices (pairs, 2) of values within reach: a drone's frame has too many to try all."""
    order = np.argsort(theirs)
    starts, ends = np.searchsorted(theirs[order], [ours - reach, ours + reach])
    own = np.repeat(np.arange(len(ours)), ends - starts)
    return np.stack([own, order[starts[own] + np.arange(len(own)) - own.searchsorted(own)]], axis=1)


def _pair(
    pairs: np.ndarray, distances: np.ndarray, heads: list[Head], known: dict[int, Head]
) -> None:
    """Give each box that has none the nearest head that is free, the closest pairs first."""
    is_close, taken = distances < _SAME_HEAD, set(known.values())
    for box, head in pairs[is_close][np.argsort(distances[is_close])].tolist():
        if box not in known and heads[head] not in taken:
            known[box] = heads[head]
            taken.add(heads[head])


def _centres(boxes: np.ndarray, size: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Heads' centres, and whether each is whole. A cut one is taken to be of the usual size."""
    start, end = boxes[:, :2], boxes[:, 2:]
    cut_start, cut_end = start < side / 20, end > size - side / 20
    missing = np.maximum(side - (end - start), 0)
    centres = (start + end + missing * cut_end - missing * cut_start) / 2
    return centres, ~(cut_start | cut_end).any(axis=1)


def _common_shift(offsets: np.ndarray) -> np.ndarray:
    """The offset that most pairs share: heads stand above the leaves that the flow follows."""
    close = offsets[np.linalg.norm(offsets, axis=1) < _MOST_SHIFT]
    # Sampled, so that the work grows no faster than the number of heads.
    tried = np.vstack([np.zeros(2), close[:: len(close) // 200 + 1]])
    agrees = np.linalg.norm(tried[:, None] - close, axis=2) < _AGREEMENT
    votes = agrees.sum(axis=1)
    best = votes.argmax()
    return close[agrees[best]].mean(axis=0) if votes[best] >= 1.5 * votes[0] + 3 else tried[0]


def as_detections(heads: list[Head]) -> Detections:
    """Each box is in the pixels of its own head's frame."""
    return Detections(
        np.array([head.box_xyxy for head in heads], np.float32).reshape(-1, 4),
        np.array([head.score for head in heads], np.float32),
        np.array([head.label for head in heads], np.int64),
    )
