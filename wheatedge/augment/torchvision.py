"""BBoxCut as a torchvision v2 transform."""

from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from wheatedge.augment.bboxcut import bboxcut


class BBoxCut(v2.Transform):
    """Masks a sample's uint8 or PIL image inside its `BoundingBoxes`, in any upright format.

    Takes `wheatedge.bboxcut`'s settings. Like torchvision's own transforms it draws from torch's
    generator, so `torch.manual_seed` and data-loader workers behave as usual.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        boxes = v2.functional.convert_bounding_box_format(
            v2.get_bounding_boxes(flat_inputs), new_format=tv_tensors.BoundingBoxFormat.XYXY
        )
        return {"boxes": boxes.as_subclass(torch.Tensor), "seed": int(torch.randint(2**62, ()))}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, Image.Image):
            masked = self.transform(v2.functional.pil_to_tensor(inpt), params)
            return v2.functional.to_pil_image(masked)
        if type(inpt) not in (torch.Tensor, tv_tensors.Image):
            return inpt
        pixels = inpt.as_subclass(torch.Tensor).movedim(-3, -1)
        masked = bboxcut(pixels, **params, **self.settings).permute(2, 0, 1)
        return tv_tensors.Image(masked) if isinstance(inpt, tv_tensors.Image) else masked
