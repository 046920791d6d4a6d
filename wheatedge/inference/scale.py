"""Finding the scale at which a photo's heads look as they did in training."""

from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.view import Pyramid, View


def choose_view(runtime: Runtime, pyramid: Pyramid, expected_scale: float | None) -> View:
    is_frame = max(pyramid.width, pyramid.height) == runtime.info.input_size
    return View(runtime, pyramid, expected_scale or (1 if is_frame else runtime.info.source_scale))
