"""What is known of one photo after counting."""

from dataclasses import dataclass, field

from wheatedge.detections import Detections
from wheatedge.field.capture import Capture
from wheatedge.field.photos import Photo


@dataclass(frozen=True)
class Counted:
    photo: Photo
    version: str
    """Of the file as it was when it was read."""
    detections: Detections
    width: int
    height: int
    scale: float
    """Network pixels to one pixel of the photo. It says nothing of the ground's size."""
    heads_per_m2: float | None
    capture: Capture
    thumbnail_jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class Failed:
    photo: Photo
    reason: str


Result = Counted | Failed
