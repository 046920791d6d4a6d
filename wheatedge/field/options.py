"""What a user may ask of a count, checked before any photo is read."""

from dataclasses import dataclass

from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.field.labels import WRITERS
from wheatedge.inference.trust import check_size


@dataclass(frozen=True)
class CountOptions:
    mm_per_pixel: float | None = None
    photo_area: float | None = None
    """The square metres that each photo shows."""
    annotate: bool = False
    labels: str | None = None
    """The layout of the labels to write: coco or yolo."""

    def __post_init__(self) -> None:
        # Beyond these, a head would fill a photo, or be under a pixel in the largest one.
        for flag, value, least, most, unit in (
            ("--mm-per-pixel", self.mm_per_pixel, 0.01, 25, "millimetres"),
            ("--photo-area", self.photo_area, 0.001, 100_000, "square metres"),
        ):
            if value is not None and not least <= value <= most:
                raise WheatedgeError(
                    f"{flag} must be from {least} to {most:,}, not {value}: is it in {unit}?"
                )
        if self.labels is not None and self.labels not in WRITERS:
            raise WheatedgeError(f"--labels must be {' or '.join(WRITERS)}, not {self.labels}.")

    def area_m2(self, pixels: int) -> float | None:
        """Only from the user's figures: a scale inferred from heads is too rough to square."""
        return self.photo_area or (self.mm_per_pixel and pixels * (self.mm_per_pixel / 1000) ** 2)

    def check_area(self, heads: Detections, pixels: int) -> list[str]:
        """A reason, if the size of the heads belies `photo_area`."""
        if not (self.photo_area and pixels):
            return []
        return check_size(heads, 1000 * (self.photo_area / pixels) ** 0.5, "the photo's area")
