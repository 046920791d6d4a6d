"""A video with its heads boxed and numbered."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from wheatedge.drawing import draw_boxes
from wheatedge.errors import WheatedgeError
from wheatedge.video.file import VideoFile
from wheatedge.video.ground import Head, depth_in
from wheatedge.video.motion import move_points, zoom_of

Poses = Sequence[np.ndarray | None]
"""Each frame's pose, or None where the track was lost."""
_LONGEST_SIDE = 1920


class HeadMap:
    """Where the counted heads stand on the ground, and so in every frame."""

    def __init__(self, heads: Sequence[Head], poses: Poses) -> None:
        boxes = np.reshape([head.box_xyxy for head in heads], (-1, 2, 2))
        seen_from = np.reshape(np.array([poses[head.frame] for head in heads]), (-1, 3, 3))
        self._centres = move_points(seen_from, boxes.mean(axis=1, keepdims=True))[:, 0]
        self._sides = (boxes[:, 1] - boxes[:, 0]) * np.c_[[zoom_of(pose) for pose in seen_from]]
        self._numbers = np.array([head.number for head in heads])

    def in_view(self, pose: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes (n, 4) and the numbers of the heads in a frame of this pose and size."""
        centres = move_points(np.linalg.inv(pose), self._centres)
        shown = depth_in(centres, size) >= 0
        centres, reach = centres[shown], self._sides[shown] / zoom_of(pose) / 2
        return np.hstack([centres - reach, centres + reach]), self._numbers[shown]


def write_annotated(source: Path, target: Path, heads: Sequence[Head], poses: Poses) -> None:
    """Read the video again, since a head is in view before the frame in which it is counted."""
    video, head_map, writer, count = VideoFile(source), HeadMap(heads, poses), None, 0
    try:
        for frame, pose in zip(video, poses, strict=False):
            size = np.array(frame.shape[1::-1])
            shrink = min(1, _LONGEST_SIDE / size.max())
            width, height = (2 * np.ceil(size * shrink / 2).astype(int)).tolist()
            picture = cv2.resize(frame, (width, height))
            if pose is not None:
                boxes, numbers = head_map.in_view(pose, size)
                picture, count = draw_boxes(picture, boxes * shrink), numbers.max(initial=count)
                for corner, number in zip(boxes[:, :2] * shrink, numbers, strict=True):
                    _write(picture, str(number), np.add(corner, [3, 18]), 0.6)
            _write(picture, "track lost" if pose is None else f"{count} heads", [12, 40], 1.2)
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            writer = writer or cv2.VideoWriter(
                str(target), codec, round(video.fps, 2), (width, height)
            )
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    finally:
        if writer:
            writer.release()
    # OpenCV's writer reports no fault, not even a full disk.
    if not target.exists() or VideoFile(target).stated_frames != len(poses):
        raise WheatedgeError(f"The annotated copy of {source} could not be written.")


def _write(picture: np.ndarray, text: str, corner: np.ndarray | list[int], size: float) -> None:
    x, y = map(int, corner)
    for offset, colour in ((1, (0, 0, 0)), (0, (255, 255, 255))):
        origin = x + offset, y + offset
        cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 2, cv2.LINE_AA)
