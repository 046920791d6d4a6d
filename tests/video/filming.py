"""A drawn field of discs with known places, and a camera that moves over it."""

import shutil
import subprocess
from itertools import pairwise

import cv2
import numpy as np
import pytest

from tests.inference.blobs import BLOB, BlobRuntime, draw_blobs
from wheatedge import Detector, VideoCounter

WIDTH, HEIGHT = 320, 240


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(absent), reason=f"not installed: {', '.join(absent)}")


def soil(width, height, seed=0):
    noise = np.random.default_rng(seed).standard_normal((height, width), np.float32)
    grain = cv2.GaussianBlur(noise, (0, 0), 1.5) * 90 + cv2.GaussianBlur(noise, (0, 0), 6) * 300
    return (np.array([70, 90, 50]) + grain.clip(-50, 50)[..., None]).astype(np.uint8)


class Field:
    """Discs in a plot with a bare border, so that a pass over all of it sees each disc whole."""

    def __init__(self, width=200, length=1000, seed=0):
        discs, boxes = draw_blobs(width, length, spacing=2.6, seed=seed)
        self.discs = np.pad((discs == BLOB).all(axis=2), 400).astype(np.uint8)
        self.soil = soil(*self.discs.shape[::-1], seed)
        self.heads = len(boxes)

    def frame(self, x, y, degrees=0, depth=1):
        """About a point of the plot. Soil that is `depth` times as far away moves that slowly."""

        def view(layer, x, y):
            matrix = cv2.getRotationMatrix2D((x + 400.0, y + 400.0), degrees, 1)
            matrix[:, 2] += WIDTH / 2 - x - 400, HEIGHT / 2 - y - 400
            return cv2.warpAffine(layer, matrix, (WIDTH, HEIGHT))

        frame = view(self.soil, x / depth, y / depth)
        frame[view(self.discs, x, y) > 0] = BLOB
        return frame

    def walk(self, *stops, step=14, **options):
        """Frames along straight lines through stops of (x, y, degrees)."""
        frames = []
        for start, end in pairwise(np.array(stops, float)):
            steps = max(5, round(np.linalg.norm((end - start) * (1, 1, 3)) / step))
            frames += [self.frame(*at, **options) for at in np.linspace(start, end, steps + 1)]
        return frames

    def along(self, **options):
        return self.walk((100, 60, 0), (100, 940, 0), **options)


def blob_detector(scale=0.5):
    return Detector(BlobRuntime(input_size=160), scale=scale)


def counted(frames, detector=None):
    counter = VideoCounter(detector or blob_detector())
    heads = [head for frame in frames for head in counter.add(frame)] + counter.flush()
    return counter, heads


def encode(path, frames, *options):
    size = "{1}x{0}".format(*frames[0].shape)
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", 30, "-i", "-",
           "-pix_fmt", "yuv420p", *options, path, given=np.array(frames).tobytes())  # fmt: skip
    return path


def ffmpeg(*arguments, given=b""):
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    subprocess.run(command, input=given, check=True, capture_output=True)
