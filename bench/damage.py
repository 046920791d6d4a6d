"""Ways to spoil a photo, each from slight (a strength of 0) to ruinous (1). No head is removed."""

from collections.abc import Callable

import cv2
import numpy as np

from wheatedge.evaluation.degradations import as_jpeg

Damage = Callable[[np.ndarray, float], np.ndarray]
_MAGENTA = np.array([1.3, 0.8, 1.1], np.float32)


def _between(slight: float, ruinous: float, strength: float) -> float:
    return slight * (ruinous / slight) ** strength


def _noisy(image: np.ndarray, sigma: float) -> np.ndarray:
    return image + sigma * np.random.default_rng(0).standard_normal(image.shape, np.float32)


def _shrunk(image: np.ndarray, factor: float, in_height: float = 1) -> np.ndarray:
    return cv2.resize(image, None, fx=factor, fy=factor * in_height, interpolation=cv2.INTER_AREA)


def _shaken(image: np.ndarray, strength: float) -> np.ndarray:
    length = round(_between(8, 70, strength))
    streak = cv2.line(np.zeros((length, length), np.float32), (0, 0), (length, length // 2), [1])
    return cv2.filter2D(image, -1, streak / streak.sum())


def _defocused(image: np.ndarray, strength: float) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(_between(7, 60, strength)),) * 2)
    return cv2.filter2D(image, -1, disc / disc.sum())


def _spot(image: np.ndarray, radius: float) -> np.ndarray:
    """Weights (height, width, 1) that fall from 1, near a corner, to 0 beyond `radius` sides."""
    y, x = np.ogrid[: image.shape[0], : image.shape[1]]
    distance = np.hypot(x / image.shape[1] - 0.3, y / image.shape[0] - 0.3)
    return np.exp(-((distance / radius) ** 4), dtype=np.float32)[..., None]


def _smeared(image: np.ndarray, strength: float) -> np.ndarray:
    smear = cv2.GaussianBlur(image, (0, 0), 14)
    return _blended(image, smear, _spot(image, _between(0.2, 0.8, strength)))


def _blended(image: np.ndarray, other: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return image + (other.astype(np.float32) - image) * share


def _blots(image: np.ndarray, across: int, share: float) -> np.ndarray:
    """True (height, width, 1) in random blots that cover this share of the image."""
    coarse = np.random.default_rng(0).random((across, across))
    smooth = cv2.resize(coarse, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return (smooth < np.quantile(smooth, share))[..., None]


def _turned(image: np.ndarray, strength: float) -> np.ndarray:
    size = image.shape[1::-1]
    angles = np.linspace(-0.5, 0.5, 16) * _between(1, 12, strength)
    turns = (cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1) for angle in angles)
    return np.mean(
        [cv2.warpAffine(image, turn, size, borderMode=cv2.BORDER_REFLECT) for turn in turns], axis=0
    )


def _pixelated(image: np.ndarray, strength: float) -> np.ndarray:
    small = _shrunk(image, _between(1 / 3, 1 / 16, strength))
    return cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)


TUNED_ON: dict[str, Damage] = {
    "Gaussian blur": lambda image, s: cv2.GaussianBlur(image, (0, 0), _between(2, 20, s)),
    "dusk": lambda image, s: _noisy(image * np.float32(_between(0.3, 0.01, s)), 2),
    "overexposure": lambda image, s: image * np.float32(_between(1.5, 12, s)),
    "too far away": lambda image, s: _shrunk(image, _between(0.5, 0.08, s)),
    "noise": lambda image, s: _noisy(image, _between(12, 120, s)),
    "JPEG": lambda image, s: as_jpeg(image, round(_between(20, 2, s))),
    "haze": lambda image, s: 200 + (image - np.float32(200)) * _between(0.6, 0.04, s),
    "camera shake": _shaken,
    "defocus": _defocused,
    "smeared lens": _smeared,
    "glare": lambda image, s: image + 230 * _spot(image, _between(0.2, 0.8, s)),
    "colour cast": lambda image, s: image * _between(1.2, 4, s) ** np.array([-1, 0, 1], np.float32),
    "digital zoom": _pixelated,
    "few colours": lambda image, s: image - image % round(_between(24, 160, s)),
}
"""The limits in `wheatedge.inference.trust` were chosen on these, and on val photos alone."""

HELD_OUT: dict[str, Damage] = {
    "raindrops": lambda image, s: _blended(image, cv2.blur(image, (45, 45)), _blots(image, 14, s)),
    "deep shade": lambda image, s: _blended(image, _noisy(image * 0.02, 2), _blots(image, 4, s)),
    "oversharpened": lambda image, s: _blended(cv2.blur(image, (9, 9)), image, _between(2, 30, s)),
    "no infrared filter": lambda image, s: _blended(image, image[..., 1:2] * _MAGENTA, 1.5 * s),
    "turning camera": _turned,
    "slanted view": lambda image, s: _shrunk(image, 1, _between(0.8, 0.15, s)),
    "banding": lambda image, s: (
        image + _between(10, 150, s) * np.sin(np.arange(len(image)) / 3)[:, None, None]
    ),
}


def damaged(image: np.ndarray, damage: Damage, strength: float) -> np.ndarray:
    return damage(image, strength).round().clip(0, 255).astype(np.uint8)
