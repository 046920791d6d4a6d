"""An image from a caller, in whichever form, as upright RGB pixels."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wheatedge.data.images import Pixels, read_pixels
from wheatedge.errors import WheatedgeError

if TYPE_CHECKING:
    from torch import Tensor

AnyImage: TypeAlias = "str | os.PathLike[str] | np.ndarray | Image.Image | Tensor"


def as_pixels(image: AnyImage) -> Pixels:
    if isinstance(image, str | os.PathLike):
        return read_pixels(Path(image))
    valid = None
    if isinstance(image, Image.Image):
        image, valid = _from_pillow(image)
    elif (torch := sys.modules.get("torch")) and isinstance(image, torch.Tensor):
        image = _from_tensor(image)
    is_rgb = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)
    if not (is_rgb and image.size):
        raise WheatedgeError(
            "An image must be a path, a PIL image, a uint8 RGB array (height, width, 3) or an RGB "
            "tensor (3, height, width)."
        )
    return Pixels(np.asarray(image), valid)


def _from_pillow(image: Image.Image) -> tuple[np.ndarray, NDArray[np.bool_] | None]:
    if image.mode.startswith(("I", "F")):  # Pillow would clip them to white.
        raise WheatedgeError("A PIL image must have 8 bits a channel: give its file's path.")
    upright = ImageOps.exif_transpose(image)
    if not upright.has_transparency_data:
        return np.asarray(upright.convert("RGB")), None
    rgba = np.asarray(upright.convert("RGBA"))
    return np.ascontiguousarray(rgba[..., :3]), rgba[..., 3] > 0


def _from_tensor(tensor: Any) -> np.ndarray:
    """uint8, or floats from 0 to 1, as torchvision has them. Channels may also come last."""
    tensor = tensor.detach()
    if tensor.is_floating_point():
        levels = (255 * tensor.float()).round()
        if not ((levels >= 0) & (levels <= 255)).all():
            raise WheatedgeError("A float tensor must hold values from 0 to 1, unnormalised.")
        tensor = levels.byte()
    if tensor.ndim == 3 and len(tensor) == 3:
        tensor = tensor.permute(1, 2, 0)
    return tensor.contiguous().cpu().numpy()
