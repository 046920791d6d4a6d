"""The ground that has been counted, as the keyframes that showed it.

A pose is the move from a frame's pixels to the ground's coordinates.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wheatedge.video.motion import Keypoints, even_points, match_keypoints, move_points, zoom_of
from wheatedge.video.track import APART

REMEMBERED = 2000
"""Keyframes, of about 40 kB each. Older ones are forgotten, so that memory stays flat."""
_NEAREST, _LATEST = 6, 3
_MOST_ZOOM = 4.0


@dataclass(eq=False)
class Head:
    """A counted head. All but its number change if a later frame shows it better."""

    number: int
    """From 1, in the order of counting."""
    frame: int
    """From 0: the frame that shows it best, in whose pixels the box is."""
    box_xyxy: tuple[float, ...]
    score: float
    label: int
    is_whole: bool
    """False if the frame's edge cuts it."""


@dataclass(eq=False)
class Keyframe:
    """A frame that the network is run on."""

    number: int
    pose: np.ndarray
    keypoints: Keypoints
    is_counted: bool = False
    """False until the network has run, and for good if its count is withheld."""
    centres: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    heads: list[Head] = field(default_factory=list)
    """The counted head at each of the centres, which are in this frame's pixels."""


class Link(NamedTuple):
    keyframe: Keyframe
    move: np.ndarray
    """From a frame's pixels to the keyframe's."""


class Ground:
    def __init__(self, size: tuple[int, int]) -> None:
        self.size = np.array(size)
        self._points = even_points(610) * size
        self._keyframes: list[Keyframe] = []
        self._from_ground = np.zeros((0, 3, 3))

    def add(self, keyframe: Keyframe) -> None:
        self._keyframes = [*self._keyframes, keyframe][-REMEMBERED:]
        inverse = np.linalg.inv(keyframe.pose)
        self._from_ground = np.concatenate([self._from_ground, [inverse]])[-REMEMBERED:]

    def near(self, pose: np.ndarray, most: int = 4 * _NEAREST) -> list[Link]:
        """The keyframes that may share ground with a frame at this pose, the nearest first."""
        moves, middle = self._from_ground @ pose, self.size[None] / 2
        distances = np.linalg.norm(move_points(moves, middle)[:, 0] - middle, axis=1)
        close = np.flatnonzero(distances < np.linalg.norm(self.size))
        nearest = close[np.argsort(distances[close])[:most]]
        return [Link(self._keyframes[index], moves[index]) for index in nearest]

    def share_outside(self, moves: list[np.ndarray]) -> float:
        """The share of a frame that lies in none of the frames to which these moves lead."""
        landed = move_points(np.reshape(moves, (-1, 3, 3)), self._points)
        return float(1 - (depth_in(landed, self.size) >= 0).any(axis=0).mean())

    def new_share(self, pose: np.ndarray) -> float:
        return self.share_outside([link.move for link in self.near(pose)])

    def locate(self, keypoints: Keypoints, pose: np.ndarray) -> tuple[np.ndarray, list[Link]]:
        """A frame's pose without its drift, and its links, measured anew where they can be."""
        latest = self._keyframes[-_LATEST:]
        suspects = dict.fromkeys([link.keyframe for link in self.near(pose, _NEAREST)] + latest)
        tried = {keyframe: match_keypoints(keypoints, keyframe.keypoints) for keyframe in suspects}
        known = {keyframe: move for keyframe, move in tried.items() if move is not None}
        for keyframe in known.keys() & latest:
            # Optical flow has not drifted far yet, so a match that contradicts it is false.
            shift = move_points(keyframe.pose @ known[keyframe] - pose, self.size[None] / 2)
            if self.size.min() / 3 < np.linalg.norm(shift) / zoom_of(pose) < APART / 10:
                del known[keyframe]
        # A narrow overlap with the last keyframe fixes the angle less well than the flow did.
        anchors = [
            keyframe
            for keyframe, move in known.items()
            if keyframe is not self._keyframes[-1] or self.share_outside([move]) < 0.5
        ]
        if anchors:
            oldest = min(anchors, key=lambda keyframe: keyframe.number)
            pose = oldest.pose @ known[oldest]
        links = [Link(*each) for each in (dict(self.near(pose)) | known).items()]
        # To a tilted camera, going forward looks like an endless zoom, so that is capped.
        excess = zoom_of(pose) / np.clip(zoom_of(pose), 1 / _MOST_ZOOM, _MOST_ZOOM)
        about_middle = np.diag([1 / excess, 1 / excess, 1])
        about_middle[:2, 2] = self.size / 2 * (1 - 1 / excess)
        return pose @ about_middle, links


def depth_in(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How far each point is inside a frame's nearest edge. It is negative outside."""
    room = np.minimum(points, size - points)
    return np.minimum(room[..., 0], room[..., 1])
