"""Video files, read and written by the FFmpeg that OpenCV carries."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from wheatedge.data.folders import fold
from wheatedge.errors import WheatedgeError

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".3gp")
_LIVE_PHOTO_SECONDS = 5
"""They last about three."""
_LARGEST_FRAME = 8192 * 4320
_MOST_FAILED_READS = 200
"""In a row. A damaged part fails some reads, and the end of the file fails all."""
_SLACK_SECONDS = 0.5


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def live_photo_clips(files: Sequence[Path]) -> set[Path]:
    """The short videos that lie beside a still of the same name, and so show the same heads."""
    stills = {(file.parent, fold(file.stem)) for file in files if not is_video(file)}
    clips = set()
    for file in filter(is_video, files):
        if (file.parent, fold(file.stem).removesuffix("_hevc")) in stills:
            with suppress(WheatedgeError):
                video = VideoFile(file)
                if 0 < video.stated_frames <= _LIVE_PHOTO_SECONDS * video.fps:
                    clips.add(file)
    return clips


def open_capture(source: str | int, *parameters: int) -> cv2.VideoCapture:
    """`source` is a path, an address or a camera's number. The result may not be open."""
    # The libraries' own messages would bury ours, and can quote an address's password.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # It moved after OpenCV 4.10.
    backend = cv2.CAP_ANY if isinstance(source, int) else cv2.CAP_FFMPEG
    capture = cv2.VideoCapture(source, backend, parameters)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


class VideoFile:
    """Yields its upright RGB frames, once."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise WheatedgeError(f"{path} is not a file.")
        self._path, self._capture = path, open_capture(str(path.absolute()))
        size = map(self._capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if np.prod(list(size)) > _LARGEST_FRAME:
            raise WheatedgeError(f"{path} has frames larger than 8K.")
        self.fps = self._capture.get(cv2.CAP_PROP_FPS)
        """On average."""
        self.stated_frames = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.frames, self.seconds = 0, 0.0
        """How many frames were read, and the time of the last."""
        self.is_damaged = False
        """Whether frames were missing from the middle or the end."""

    def __iter__(self) -> Iterator[np.ndarray]:
        failed_reads = 0
        try:
            while failed_reads < _MOST_FAILED_READS:
                is_read, frame = self._capture.read()
                if not is_read:
                    failed_reads += 1
                    continue
                self.is_damaged |= failed_reads > 0
                self.frames, failed_reads = self.frames + 1, 0
                self.seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, dst=frame)
        finally:
            self._capture.release()
        if not self.frames:
            raise WheatedgeError(
                f"{self._path} is not a video that can be read: it may have been cut off before "
                "its index was written."
            )
        # Some formats only estimate the number of frames, so the time must fall short too.
        reached = max(self.frames, self.seconds * self.fps)
        if reached + _SLACK_SECONDS * self.fps < self.stated_frames:
            self.is_damaged |= self._stored_frames() < self.stated_frames

    def _stored_frames(self) -> int:
        """Counted without decoding. A phone trims a video by hiding frames, which it keeps."""
        capture = open_capture(str(self._path.absolute()), cv2.CAP_PROP_FORMAT, -1)
        return sum(iter(capture.grab, False))
