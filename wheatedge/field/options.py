"""What a user may ask of a count, checked before any photo is read."""

import math
from dataclasses import dataclass

from wheatedge.errors import WheatedgeError
from wheatedge.field.labels import WRITERS
from wheatedge.model_info import ModelInfo

HEAD_MM = 22
"""The median side of a GWHD box: 72 pixels, at the middle of its 0.2 to 0.4 mm a pixel."""


@dataclass(frozen=True)
class CountOptions:
    mm_per_pixel: float | None = None
    plot_area: float | None = None
    """The square metres that each photo shows."""
    annotate: bool = False
    labels: str | None = None
    """The layout of the labels to write: coco or yolo."""

    def __post_init__(self) -> None:
        for flag, value in (("--mm-per-pixel", self.mm_per_pixel), ("--plot-area", self.plot_area)):
            if value is not None and not 0 < value < math.inf:
                raise WheatedgeError(f"{flag} must be a number above 0, not {value}.")
        if self.labels is not None and self.labels not in WRITERS:
            raise WheatedgeError(f"--labels must be {' or '.join(WRITERS)}, not {self.labels}.")

    def expected_scale(self, info: ModelInfo) -> float | None:
        return self.mm_per_pixel and info.object_size * self.mm_per_pixel / HEAD_MM

    def heads_per_m2(self, heads: int, pixels: int) -> float | None:
        """Only from the user's figures: a scale inferred from heads is too rough to square."""
        area = self.plot_area or (self.mm_per_pixel and pixels * (self.mm_per_pixel / 1000) ** 2)
        return round(heads / area, 2) if area else None
