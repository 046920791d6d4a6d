"""The camera's path over the ground, and the places where it was lost."""

import numpy as np

from wheatedge.video.motion import SmallFrame, follow

APART = 1e7
"""Pixels between stretches of ground whose places are unknown to each other."""
_IGNORED_AT_ENDS = 10
"""Frames with no track that a video may begin or end with, as the camera is picked up or put by."""


class Track:
    def __init__(self) -> None:
        self.pose = np.eye(3)
        """Of the last frame that was followed."""
        self.lost_for = 0
        """The frames since then."""
        self.followed = 0
        self.first_gap = 0
        """The frame at which the track was first lost, if there are gaps."""
        self._frames = 0
        self._step = np.eye(3)
        self._last: SmallFrame | None = None
        self._unmatched: SmallFrame | None = None
        self._restarts = 0

    @property
    def gaps(self) -> int:
        return self._restarts + (self.lost_for > _IGNORED_AT_ENDS)

    def follow(self, frame: SmallFrame) -> bool:
        """Move on to this frame, if it shares ground with the last one that was followed."""
        step = follow(frame, self._last, self._step) if self._last else None
        self._frames += 1
        if step is None:
            if not (self._restarts or self.lost_for):
                self.first_gap = self._frames - 1
            self.lost_for += 1
            return False
        self.followed += 1
        self.pose, self._step = self.pose @ step, np.eye(3) if self.lost_for else step
        self._last, self._unmatched, self.lost_for = frame, None, 0
        return True

    def can_restart(self, frame: SmallFrame) -> bool:
        """Whether this unfollowed frame is the first, or agrees with the one before."""
        unmatched, self._unmatched = self._unmatched, frame
        if unmatched is None:
            return not (self._last or frame.is_blank)
        return follow(frame, unmatched, np.eye(3)) is not None

    def restart(self, frame: SmallFrame) -> None:
        """Begin a new stretch of ground, far from the others."""
        self._restarts += self._last is not None or self.lost_for > _IGNORED_AT_ENDS
        self.pose, self._step = np.eye(3), np.eye(3)
        self.pose[0, 2] = APART * self._restarts
        self._last, self._unmatched, self.lost_for = frame, None, 0
