"""Finding the heads in a video's keyframes, with a search for the scale only now and then."""

import numpy as np

from wheatedge.inference.detector import Detector, Judged

_ENOUGH_HEADS, _KEPT_FOR = 5, 25
"""A scale at which so many heads were found is kept for so many keyframes."""


class KeyframeDetector:
    def __init__(self, detector: Detector, mm_per_pixel: float | None) -> None:
        self._searching = self._fixed = detector
        self._mm_per_pixel, self._left = mm_per_pixel, 0
        self.fullest: tuple[np.ndarray, Judged] | None = None
        """The keyframe with most heads, to show as a sample."""

    def __call__(self, frame: np.ndarray) -> Judged:
        detector = self._fixed if self._left else self._searching
        judged = detector.judge(frame, self._mm_per_pixel)
        heads = len(judged.detections)
        if self._left:
            self._left -= 1
        elif heads >= _ENOUGH_HEADS:
            self._fixed = Detector(detector.runtime, detector.threshold, judged.scale)
            self._left = _KEPT_FOR
        if self.fullest is None or heads > len(self.fullest[1].detections):
            self.fullest = frame, judged
        return judged
