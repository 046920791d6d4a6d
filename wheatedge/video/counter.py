"""A running count of the heads that a moving camera has seen."""

from __future__ import annotations

from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from wheatedge.errors import WheatedgeError
from wheatedge.inference.detector import Detector, Judged
from wheatedge.inference.trust import kind_of
from wheatedge.pixels import AnyImage, as_pixels
from wheatedge.video.finder import KeyframeDetector
from wheatedge.video.ground import Ground, Head, Keyframe, Link
from wheatedge.video.heads import register_heads
from wheatedge.video.motion import SmallFrame
from wheatedge.video.track import Track

_LEAST_NEW = 0.03
"""The share of a frame that must be new ground to be worth running the network."""
_MOST_NEW = 0.55
"""A keyframe shares the rest with the one before, so that most ground is seen twice."""
_PATIENCE = 15
"""Frames to wait for a better one."""
_MOST_WAITING = 2
_DOUBTFUL = 0.5
"""The share of the keyframes that must raise a doubt for the whole video to have it."""


@dataclass(eq=False)
class _Candidate:
    """A frame that may become a keyframe."""

    number: int
    pixels: np.ndarray
    small: SmallFrame
    pose: np.ndarray
    new_share: float

    @property
    def merit(self) -> float:
        return self.new_share * self.small.sharpness**2


class VideoCounter:
    """Counts each head once in the frames of one camera, which are given in order.

    It follows the camera's motion in every frame, and runs the detector only on new ground, in a
    thread of its own. `count` therefore lags a little until `flush` is called.
    """

    def __init__(self, detector: Detector | None = None, mm_per_pixel: float | None = None) -> None:
        self.finder = KeyframeDetector(detector or Detector(), mm_per_pixel)
        self._track = Track()
        self._ground = Ground((0, 0))
        self._counted_to = np.eye(3)
        """The pose at which the camera last saw no new ground."""
        self._reach = _MOST_NEW
        """How much of the view may change from that pose before a keyframe must be made."""
        self._candidates: list[_Candidate] = []
        self._network = ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Keyframe, list[Link], Future[Judged]]] = deque()
        self.count = self.frames = self.keyframes = 0
        self.area_in_frames = 0.0
        """Of the ground that `count` is for, as a multiple of what one frame shows."""
        self._refusals: Counter[str] = Counter()
        self._doubts: Counter[str] = Counter()

    @property
    def pose(self) -> np.ndarray | None:
        """The move from the last frame's pixels to the ground's, or None if it is not known."""
        return None if self._track.lost_for else self._track.pose

    @property
    def withheld(self) -> str | None:
        """Why `count` means nothing, if most of the frames could not be followed or counted."""
        if 2 * self._refusals.total() > self.keyframes:
            return self._refusals.most_common(1)[0][0]
        if 2 * self._track.followed < self.frames - 1:
            return "the camera's motion cannot be followed"
        return None

    @property
    def checks(self) -> tuple[str, ...]:
        """Reasons to doubt `count`. What varies between videos comes last, in brackets."""
        gaps, keyframes = self._track.gaps, self.keyframes
        lost = f"track lost ({gaps:,} time{'s' * (gaps != 1)}, from frame {self._track.first_gap})"
        skipped = ", ".join(self._refusals)
        return (
            *[lost] * bool(gaps),
            *[f"some ground not counted ({skipped})"] * bool(skipped),
            *(kind for kind, times in self._doubts.items() if times > _DOUBTFUL * keyframes),
        )

    def add(self, frame: AnyImage) -> list[Head]:
        """Take the next frame, in any form that `Detector` does. Return the newly counted heads."""
        pixels = as_pixels(frame).rgb
        if not self.frames:
            self._ground = Ground(pixels.shape[1::-1])
        if pixels.shape[1::-1] != tuple(self._ground.size):
            raise WheatedgeError("The frames of one video must all have the same size.")
        small = SmallFrame(pixels)
        if not self._track.follow(small) and self._track.can_restart(small):
            self._run_candidates()
            self._track.restart(small)
            # No keyframe covers this ground yet, so make one as soon as the camera moves.
            self._counted_to, self._reach = self._track.pose, _LEAST_NEW
        if self.pose is not None:
            self._consider(pixels, small)
        self.frames += 1
        return self._collect(_MOST_WAITING)

    def flush(self, wait: bool = True) -> list[Head]:
        """Count all the ground seen so far, and return its new heads. More frames may follow.

        Without `wait`, heads that the network has yet to find are returned by a later call.
        """
        self._run_candidates()
        return self._collect(0 if wait else _MOST_WAITING)

    def close(self) -> None:
        """Stop the network's thread, so that the detector may be closed without a `flush`."""
        self._network.shutdown(cancel_futures=True)

    def _consider(self, pixels: np.ndarray, small: SmallFrame) -> None:
        """Hold two candidates for the next keyframe: the best, and the one with most new ground."""
        moved = self._ground.share_outside([np.linalg.inv(self._counted_to) @ self._track.pose])
        if self._candidates and moved > self._reach:
            self._run(self._candidates.pop(0))
        elif self._candidates and self.frames - max(c.number for c in self._candidates) > _PATIENCE:
            self._run_candidates()
        pose = self._track.pose
        candidate = _Candidate(self.frames, pixels, small, pose, self._ground.new_share(pose))
        if candidate.new_share < _LEAST_NEW:
            self._counted_to = pose
            return
        best = max([*self._candidates, candidate], key=lambda each: each.merit)
        widest = max([best, *self._candidates, candidate], key=lambda each: each.new_share)
        self._candidates = list(dict.fromkeys([best, widest]))
        if candidate in self._candidates:
            candidate.pixels = pixels.copy()  # A camera's driver may use the array again.

    def _run_candidates(self) -> None:
        while self._candidates:
            self._run(self._candidates.pop(0))

    def _run(self, candidate: _Candidate) -> None:
        """Make the frame a keyframe, unless its new ground proves to be only drift."""
        pose, links = self._ground.locate(candidate.small.keypoints, candidate.pose)
        if self._ground.share_outside([link.move for link in links]) >= _LEAST_NEW:
            keyframe = Keyframe(candidate.number, pose, candidate.small.keypoints)
            self._ground.add(keyframe)
            self.keyframes += 1
            self._waiting.append(
                (keyframe, links, self._network.submit(self.finder, candidate.pixels))
            )
        correction = pose @ np.linalg.inv(candidate.pose)
        self._track.pose = correction @ self._track.pose
        self._counted_to, self._reach = pose, _MOST_NEW
        for other in self._candidates:
            other.pose = correction @ other.pose
            other.new_share = self._ground.new_share(other.pose)
        self._candidates = [other for other in self._candidates if other.new_share >= _LEAST_NEW]

    def _collect(self, most_left: int) -> list[Head]:
        new: list[Head] = []
        while self._waiting and (len(self._waiting) > most_left or self._waiting[0][2].done()):
            keyframe, links, future = self._waiting.popleft()
            judged = future.result()
            if judged.withheld:
                self._refusals[kind_of(judged.withheld)] += 1
                continue
            self._doubts.update(map(kind_of, judged.checks))
            heads, share = register_heads(
                keyframe, judged.detections, links, self._ground, self.count
            )
            self.count += len(heads)
            self.area_in_frames += share
            new += heads
        return new
