"""A simulated camera's pass over a scene that is stitched from labelled photos."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wheatedge.bench.count_photos import stitch
from wheatedge.data.dataset import Sample
from wheatedge.errors import WheatedgeError
from wheatedge.inference.source import centred_on_valid

WIDTH, HEIGHT, FPS = 1280, 720, 30
_PHOTO_SIDE, _COLUMNS = 1024, 2
_CELL = 16
"""Where a frame looks is worked out once in this many pixels, and interpolated between."""
_SPEED = 24
"""Pixels a frame, at which the ground crosses the view in a second."""
_SHUTTER = 0.2
"""The share of a frame's time that it is exposed for: 1/150 s."""
_RELIEF, _SWAY = 0.04, 6
"""Standard deviations: of the canopy's height over the camera's, and of the wind, in pixels."""


@dataclass(frozen=True)
class Pass:
    video: Path
    frames: int
    scene: np.ndarray
    labelled_xyxy: np.ndarray
    seen: np.ndarray
    """True at each pixel of the scene that some frame shows."""

    def in_view(self, boxes_xyxy: np.ndarray) -> int:
        """How many of these boxes on the scene had their centres filmed."""
        return int(centred_on_valid(boxes_xyxy, self.seen).sum())


def film(video: Path, samples: Sequence[Sample], seed: int, length: int = 5) -> Pass:
    """Write an H.264 pass along `length` photos of one site. Odd seeds go back part of the way."""
    if not shutil.which("ffmpeg"):
        raise WheatedgeError("Encoding the passes needs the ffmpeg program: install it.")
    rng = np.random.default_rng(seed)
    sites = sorted({sample.domain for sample in samples}, key=str)
    site = [sample for sample in samples if sample.domain == sites[seed % len(sites)]]
    chosen = np.resize(rng.permutation(len(site)), _COLUMNS * length)
    scene, boxes = stitch([site[index] for index in chosen], _COLUMNS, (_PHOTO_SIDE, _PHOTO_SIDE))
    seen = np.zeros(scene.shape[:2], np.uint8)
    cameras = _walk(rng, scene.shape[1], scene.shape[0], goes_back=seed % 2 == 1)
    command = (
        f"ffmpeg -v error -y -f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i - "
        f"-c:v libx264 -preset superfast -b:v 10M -bf 0 -g {FPS} -threads 1 -pix_fmt yuv420p"
    )
    with subprocess.Popen([*command.split(), video.absolute()], stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        encoder.stdin.writelines(frame.data for frame in _frames(rng, scene, cameras, seen))
    if encoder.returncode:
        raise WheatedgeError(f"ffmpeg could not write {video}.")
    return Pass(video, len(cameras) - 1, scene, boxes, seen > 0)


def _wobble(rng: np.random.Generator, shape: tuple[int, ...], smoothness: float) -> np.ndarray:
    """Smooth noise with a standard deviation of 1, which seldom passes 2."""
    noise = cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), smoothness).reshape(shape)
    return 2.5 * np.tanh((noise - noise.mean()) / noise.std() / 2.2)


def _walk(rng: np.random.Generator, width: int, height: int, goes_back: bool) -> np.ndarray:
    """For each frame, the homography from its pixels, about its centre, to the scene's."""
    margin = 0.8 * HEIGHT
    steady = round((height - 2 * margin) / _SPEED)
    stop, turn = sorted(rng.integers(steady // 5, steady * 4 // 5, 2))
    pace: np.ndarray = np.insert(
        np.ones(steady), turn, [-1] * FPS * goes_back + [1] * FPS * goes_back
    )
    pace = cv2.GaussianBlur(np.insert(pace, stop, [0] * FPS), (0, 0), 4).ravel()

    def wobble(seconds: float) -> np.ndarray:
        return _wobble(rng, pace.shape, seconds * FPS)

    along = np.cumsum(pace * (1 + 0.25 * wobble(0.4)))
    y = margin + along / along.max() * (height - 2 * margin) + 4 * wobble(0.05)
    x = width / 2 + 50 * wobble(0.8) + 4 * wobble(0.05)
    angle = np.radians(5 * wobble(0.8) + 0.3 * wobble(0.05))
    zoom = 1 + 0.025 * wobble(0.4)
    # A tilt of about four degrees, with a lens as wide as a phone's.
    tilt = 0.07 / WIDTH * wobble(0.8), 0.07 / WIDTH * wobble(0.8)
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    rows = [[cos + x * tilt[0], -sin + x * tilt[1], x], [sin + y * tilt[0], cos + y * tilt[1], y]]
    return np.array([*rows, [*tilt, np.ones_like(x)]]).transpose(2, 0, 1)


def _frames(
    rng: np.random.Generator, scene: np.ndarray, cameras: np.ndarray, seen: np.ndarray
) -> Iterator[np.ndarray]:
    """The frames, with the ground that each shows marked in `seen`."""
    cells = scene.shape[0] // _CELL, scene.shape[1] // _CELL
    canopy = np.dstack([_wobble(rng, cells, 100 / _CELL) for _ in range(3)]).astype(np.float32)
    x, y = (np.arange(-_CELL / 2, side + _CELL, _CELL) - side / 2 for side in (WIDTH, HEIGHT))
    grid = np.dstack(np.meshgrid(x, y)).astype(np.float32)
    exposures = 2 ** (0.25 * _wobble(rng, (len(cameras),), FPS / 2))
    grain = rng.normal(0, 2, (HEIGHT + 64, WIDTH, 3)).astype(np.int8)
    for index, camera in enumerate(cameras[:-1]):
        flat = cv2.perspectiveTransform(grid, camera)
        here = cv2.remap(
            canopy, flat[..., 0] / _CELL, flat[..., 1] / _CELL, 1, None, cv2.BORDER_REFLECT
        )
        # Taller plants lean out from the middle of the view, and gusts cross the field.
        looked_at = flat - _RELIEF * here[..., :1] * (flat - camera[:2, 2])
        looked_at += _SWAY * here[..., 1:] * np.sin(7 * index / FPS + flat / 300)
        full = cv2.resize(looked_at.astype(np.float32), None, fx=_CELL, fy=_CELL)
        full = full[_CELL:-_CELL, _CELL:-_CELL]
        outline = np.concatenate([full[0], full[:, -1], full[-1, ::-1], full[::-1, 0]])[::_CELL]
        cv2.fillPoly(seen, [outline.round().astype(np.int32)], [1])
        frame = cv2.remap(
            scene, full[..., 0], full[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        streak = _SHUTTER * (cameras[index + 1] - camera)[:2, 2]
        frame = cv2.filter2D(frame, -1, _streak_kernel(streak))
        noise = grain[rng.integers(64) :][:HEIGHT]
        yield cv2.addWeighted(frame, exposures[index], noise, 1, 0, dtype=cv2.CV_8U)


def _streak_kernel(streak: np.ndarray) -> np.ndarray:
    reach = np.ceil(np.abs(streak) / 2).astype(int)
    x, y = (np.linspace(-0.5, 0.5, 64)[:, None] * streak + reach).round().astype(int).T
    kernel = np.zeros(2 * reach[::-1] + 1, np.float32)
    np.add.at(kernel, (y, x), 1 / 64)
    return kernel
