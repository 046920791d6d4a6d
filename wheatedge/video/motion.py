"""How the camera moved between two frames.

A move is a 3x3 matrix that shifts, turns and scales one frame's pixels into another's.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

_SMALL_SIDE = 320
_FLOW_POINTS, _KEYPOINTS = 89, 500
_LEAST_DETAIL, _STRONGEST_DETAIL = 1, 25
"""In grey levels. A covered lens has less than the least."""
_LEAST_LIKENESS = 0.4
"""The correlation of two frames' detail, once aligned. Unrelated frames have under 0.2."""
_LEAST_MATCHES, _BEST_MATCHES = 14, 100


def move_points(move: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (n, 2) after a move, or (moves, n, 2) after each of several."""
    return points @ move[..., :2, :2].swapaxes(-1, -2) + move[..., None, :2, 2]


def zoom_of(move: np.ndarray) -> float:
    return float(np.hypot(*move[0, :2]))


def even_points(points: int) -> np.ndarray:
    """Points that cover the unit square evenly. No two share a row, so thin strips get some."""
    steps = np.arange(points) + 0.5
    return np.stack([steps / points, steps * (5**0.5 - 1) / 2 % 1], axis=1)


class Keypoints(NamedTuple):
    """ORB corners in the frame's pixels, and their descriptors."""

    points: np.ndarray
    descriptors: np.ndarray
    size: np.ndarray


class SmallFrame:
    """A frame, small and grey."""

    def __init__(self, frame: np.ndarray) -> None:
        green = cv2.extractChannel(frame, 1)
        self.step = max(1, round(max(green.shape) / _SMALL_SIDE))
        height, width = (max(1, side // self.step) for side in green.shape)
        whole_steps = green[: height * self.step, : width * self.step]
        self.grey = cv2.resize(whole_steps, (width, height), interpolation=cv2.INTER_AREA)
        self.detail = cv2.subtract(self.grey, cv2.blur(self.grey, (15, 15)), dtype=cv2.CV_32F)
        # Or a caption or a shiny bar in view would outweigh the whole crop.
        np.clip(self.detail, -_STRONGEST_DETAIL, _STRONGEST_DETAIL, out=self.detail)
        self.is_blank = cv2.norm(self.detail) < _LEAST_DETAIL * self.detail.size**0.5
        self._green = green

    @cached_property
    def sharpness(self) -> float:
        """Fine detail over coarse, along the more blurred axis. It compares frames of one place."""
        green = self._green
        down = cv2.norm(green[2::4], green[:-2:4], cv2.NORM_L1)
        across = cv2.norm(green[::4, 2:], green[::4, :-2], cv2.NORM_L1)
        return min(down, across) / cv2.norm(self.detail, cv2.NORM_L1)

    @cached_property
    def keypoints(self) -> Keypoints:
        # Small patches reach near the frame's edge, which is where two keyframes overlap.
        finder = cv2.ORB.create(_KEYPOINTS, 1.25, 3, 10, patchSize=19, fastThreshold=7)
        corners, descriptors = finder.detectAndCompute(self.grey, None)
        points = np.array([corner.pt for corner in corners], np.float32).reshape(-1, 2)
        return Keypoints((points + 0.5) * self.step, descriptors, np.array(self._green.shape[::-1]))


def follow(frame: SmallFrame, earlier: SmallFrame, guess: np.ndarray) -> np.ndarray | None:
    """The move from a frame to one just before it, by optical flow, or None if none fits."""
    if frame.is_blank or earlier.is_blank:
        return None
    shrink = np.diag([1 / frame.step, 1 / frame.step, 1])
    size = frame.grey.shape[::-1]
    # Spread evenly, and not on corners, so that a wheel or a boot in view is outvoted.
    points = (even_points(_FLOW_POINTS) * size).astype(np.float32)
    expected = move_points(shrink @ guess @ np.linalg.inv(shrink), points).astype(np.float32)
    landed, found, _ = cv2.calcOpticalFlowPyrLK(
        frame.grey,
        earlier.grey,
        points,
        expected,
        winSize=(16, 16),
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    is_found = found.ravel() > 0
    move = _fit(*_without_static(points[is_found], landed[is_found], size, 0.3), tolerance=1.5)
    if move is not None:
        aligned = cv2.warpAffine(earlier.detail, move[:2], size, flags=cv2.WARP_INVERSE_MAP | 1)
        energy = cv2.norm(aligned) * cv2.norm(frame.detail)
        if np.einsum("ij,ij", aligned, frame.detail) > _LEAST_LIKENESS * energy:
            return np.linalg.inv(shrink) @ move @ shrink
    return match_keypoints(frame.keypoints, earlier.keypoints)


def match_keypoints(frame: Keypoints, other: Keypoints) -> np.ndarray | None:
    """The move from a frame to any other that shares ground with it, or else None."""
    if min(len(frame.points), len(other.points)) < _LEAST_MATCHES:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(frame.descriptors, other.descriptors)
    matches = sorted(matches, key=lambda match: match.distance)
    ours = frame.points[[match.queryIdx for match in matches]]
    theirs = other.points[[match.trainIdx for match in matches]]
    tolerance = frame.size.max() / 64
    ours, theirs = _without_static(ours, theirs, frame.size, tolerance)
    return _fit(ours[:_BEST_MATCHES], theirs[:_BEST_MATCHES], tolerance)


def _without_static(
    points: np.ndarray, landed: np.ndarray, size: ArrayLike, still: float
) -> tuple[np.ndarray, np.ndarray]:
    """A cart's frame or a camera's clock stays put. It is left out, unless the middle stays too."""
    has_moved = np.linalg.norm(points - landed, axis=1) > still
    is_central = (abs(points / size - 0.5) < 0.25).all(axis=1)
    if (is_central & ~has_moved).sum() > max(5, is_central.sum() / 4):
        return points, landed
    return points[has_moved], landed[has_moved]


def _fit(points: np.ndarray, landed: np.ndarray, tolerance: float) -> np.ndarray | None:
    if len(points) < _LEAST_MATCHES:
        return None
    affine, agrees = cv2.estimateAffinePartial2D(points, landed, ransacReprojThreshold=tolerance)
    if affine is None or agrees.sum() < _LEAST_MATCHES or not 0.5 < zoom_of(affine) < 2:
        return None
    return np.vstack([affine, [0, 0, 1]])
