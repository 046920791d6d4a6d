"""BBoxCut on one image: Algorithm 1 of its paper."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numba
import numpy as np
from numpy.typing import ArrayLike

from wheatedge.augment.masking import draw_masks
from wheatedge.augment.recipe import Recipe
from wheatedge.augment.settings import settings_of
from wheatedge.errors import WheatedgeError
from wheatedge.kernels import cpu_image
from wheatedge.kernels.records import MASK

if TYPE_CHECKING:
    from torch import Tensor

_Image = TypeVar("_Image", np.ndarray, "Tensor")
_BAND_PIXELS = 1 << 18
"""A band smaller than this is not worth waking a thread for."""
_LARGEST_FRACTION = 1.5
"""Above 1, since a normalised box may reach past the edge of its image."""
_THREADS = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def bboxcut(
    image: _Image,
    boxes: "ArrayLike | Tensor",
    p_aug: float = 0.3,
    p_mask: float = 0.3,
    alpha_w: float = 0.3,
    alpha_h: float = 0.3,
    iou_threshold: float = 0.5,
    mask_colour: str = "dominant",
    seed: int | np.random.Generator | None = None,
) -> _Image:
    """A new image in which parts of some boxes are painted with the image's dominant colour.

    `image` is RGB uint8 (height, width, 3), a NumPy array or a tensor on any device, and the result
    is of the same kind. `boxes` is (n, 4), xyxy in pixels. The defaults are the paper's.
    """
    shape, dtype = tuple(getattr(image, "shape", ())), str(getattr(image, "dtype", type(image)))
    if len(shape) != 3 or shape[2] != 3 or not dtype.endswith("uint8"):
        raise WheatedgeError(
            f"bboxcut takes a uint8 image of shape (height, width, 3), not {dtype} {shape}."
        )
    settings = _settings(p_aug, p_mask, alpha_w, alpha_h, iou_threshold, mask_colour)
    key = np.uint64(np.random.default_rng(seed).bit_generator.random_raw())
    masks = _masks_for(settings, _checked(boxes), shape[1], shape[0], key)
    if isinstance(image, np.ndarray):
        return _masked_copy(image, masks)
    import torch

    if not image.is_cuda:
        return torch.from_numpy(_masked_copy(image.cpu().numpy(), masks)).to(image.device)
    from wheatedge.augment import on_gpu

    if not on_gpu.kernels_can_run():
        raise WheatedgeError(on_gpu.how_to_get_kernels())
    return on_gpu.masked_copy(image, masks)


@lru_cache(maxsize=32)
def _settings(*values: Any) -> np.ndarray:
    names = "p_aug", "p_mask", "alpha_w", "alpha_h", "iou_threshold", "mask_colour"
    return settings_of(Recipe(masking="bboxcut", **dict(zip(names, values, strict=True))))


def _checked(boxes: Any) -> np.ndarray:
    values = boxes.detach().cpu().numpy() if hasattr(boxes, "is_cuda") else boxes
    array = np.array(values, np.float64, order="C")
    if array.size == 0:
        return array.reshape(0, 4)
    if array.ndim != 2 or array.shape[1] != 4:
        raise WheatedgeError(f"bboxcut takes boxes of shape (n, 4), not {array.shape}.")
    if 0 < np.abs(array).max() < _LARGEST_FRACTION and (array % 1).any():
        raise WheatedgeError(
            "bboxcut takes boxes in pixels, and these are fractions: multiply them by the image's "
            "width and height."
        )
    if not np.isfinite(array).all() or (array[:, 2:] < array[:, :2]).any():
        raise WheatedgeError("bboxcut takes finite xyxy boxes, with x1 <= x2 and y1 <= y2.")
    return array


@numba.njit(nogil=True, cache=True)
def _masks_for(settings: Any, boxes: Any, width: int, height: int, key: Any) -> Any:
    rng, found = np.full(1, key), np.empty((len(boxes) + 1, 5))
    count = draw_masks(rng, settings[0], boxes, (0.0, 0.0, float(width), float(height)), found)
    masks = np.empty(count, MASK)
    for index in range(count):
        mask = masks[index]
        mask.left, mask.top, mask.right, mask.bottom, mask.colour = found[index]
    return masks


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process: a forked data-loader worker inherits the pool but not its threads."""
    return ThreadPoolExecutor(_THREADS, "wheatedge-bboxcut")


def _masked_copy(image: np.ndarray, masks: np.ndarray) -> np.ndarray:
    copy, header = np.empty(image.shape, np.uint8), np.empty(2, np.int32)
    if (masks["colour"] >= 0).all():
        copy[:] = image
    else:
        bands = min(max(image.size // 3 // _BAND_PIXELS, 1), _THREADS)

        def copy_and_count(band: int) -> np.ndarray:
            rows = slice(len(image) * band // bands, len(image) * (band + 1) // bands)
            copy[rows] = image[rows]
            return cpu_image.histograms(copy[rows])

        others = [_pool(os.getpid()).submit(copy_and_count, band) for band in range(1, bands)]
        counts = sum((other.result() for other in others), copy_and_count(0))
        cpu_image.dominant_colours(counts, header)
    cpu_image.paint(copy, masks, header)
    return copy
