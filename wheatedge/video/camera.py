"""Live cameras: always the newest frame, and a new connection whenever one fails."""

import os
import re
import select
import shutil
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from wheatedge.errors import WheatedgeError
from wheatedge.video.file import open_capture

_SILENCE_SECONDS, _RETRY_SECONDS = 5, 1
_SETTLING_SECONDS = 0.5
"""A stream begins with a burst of old frames, and a camera with frames that are badly exposed."""
_BACKLOG = 3
"""Frames that may wait. A network hands them over in bursts, which should not cause drops."""
_CSI_WIDTH, _CSI_HEIGHT = 1920, 1080
_CSI = (
    "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width={},height={},framerate=30/1 "
    "! nvvidconv ! video/x-raw,format=BGRx"
)
Frames = Generator[np.ndarray, None, None]
"""One connection's frames, in BGR or BGRx. It ends when the connection does."""


class Frame(NamedTuple):
    pixels: np.ndarray
    arrived: float
    """On the clock of `time.monotonic`."""


def without_secrets(source: str) -> str:
    """An address's scheme and host alone. Some cameras take passwords in its path or query."""
    scheme, _, rest = source.partition("://")
    if not rest:
        return source
    # An @ after a path or query begins could be part of a password on either side of it.
    is_ambiguous = re.search(r"[/?#&=].*@", rest, re.DOTALL)
    return f"{scheme}://" + ("..." if is_ambiguous else re.split("[/?#]", rest.split("@")[-1])[0])


class Camera:
    """Reads in a thread of its own, so that frames never queue up behind a slow reader."""

    def __init__(self, source: str) -> None:
        """`source` is a camera's number or device, an address, or csi:N."""
        self.name, self._connect = without_secrets(source), _connector(source)
        self.dropped, self._heard = 0, time.monotonic()
        self._frames: deque[Frame] = deque(maxlen=_BACKLOG)
        self._ready, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self._heard > 1

    def next_frame(self, timeout: float) -> Frame | None:
        with self._ready:
            has_one = self._ready.wait_for(lambda: self._frames, timeout)
            return self._frames.popleft() if has_one else None

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _read(self) -> None:
        size = None
        while not self._closed.is_set():
            settled = None
            with closing(self._connect()) as frames:
                for frame in frames:
                    arrived = self._heard = time.monotonic()
                    settled = settled or arrived + _SETTLING_SECONDS
                    if arrived < settled:
                        continue
                    size = size or frame.shape[1::-1]
                    if frame.shape[1::-1] != size:  # Its settings were changed while it was away.
                        frame = cv2.resize(frame, size)
                    pixels = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                    with self._ready:
                        self.dropped += len(self._frames) == _BACKLOG
                        self._frames.append(Frame(pixels, arrived))
                        self._ready.notify()
                    if self._closed.is_set():
                        break
            self._closed.wait(_RETRY_SECONDS)


def _connector(source: str) -> Callable[[], Frames]:
    if number := re.fullmatch(r"(?:/dev/video)?([0-9]{1,3})", source):
        return partial(_captured, int(number[1]))
    if sensor := re.fullmatch(r"csi(?::([0-9]{1,2}))?", source, re.IGNORECASE):
        if not shutil.which("gst-launch-1.0"):
            raise WheatedgeError("A CSI camera needs JetPack's GStreamer, with gst-launch-1.0.")
        return partial(_from_gstreamer, _CSI.format(sensor[1] or 0, _CSI_WIDTH, _CSI_HEIGHT))
    if scheme := re.match(r"(rtsps?|https?|rtmp|udp|tcp)://", source, re.IGNORECASE):
        wait = 1000 * _SILENCE_SECONDS
        timeouts = cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait
        # Each further decoding thread would hold back a frame.
        address = scheme[0].lower() + source[scheme.end() :]
        return partial(_captured, address, *timeouts, cv2.CAP_PROP_N_THREADS, 1)
    # The source is not quoted, since a mistyped address may hold a password anywhere.
    raise WheatedgeError(
        "The source must be a camera's number such as 0, an address such as rtsp://host/stream, "
        "or csi:0. For a video file, use wheatedge count."
    )


def _captured(source: str | int, *parameters: int) -> Frames:
    capture = open_capture(source, *parameters)
    try:
        while (frame := capture.read()[1]) is not None:
            yield frame
    finally:
        capture.release()


def _from_gstreamer(pipeline: str) -> Frames:
    """Through a pipe, as the OpenCV that pip installs is built without GStreamer."""
    # Not through standard output, which NVIDIA's camera element prints to.
    ours, theirs = os.pipe()
    command = ["gst-launch-1.0", "-q", *pipeline.split(), "!", "fdsink", f"fd={theirs}"]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, pass_fds=[theirs]) as process,
        os.fdopen(ours, "rb", buffering=0) as pipe,
    ):
        os.close(theirs)
        try:
            while True:
                frame = np.empty((_CSI_HEIGHT, _CSI_WIDTH, 4), np.uint8)
                unread = frame.data.cast("B")
                while unread:
                    is_ready = select.select([pipe], [], [], _SILENCE_SECONDS)[0]
                    if not (is_ready and (count := pipe.readinto(unread))):
                        return
                    unread = unread[count:]
                yield frame
        finally:
            process.terminate()
