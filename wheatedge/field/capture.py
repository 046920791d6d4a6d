"""When and where a photo was taken, from its EXIF tags."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from wheatedge.data.header import open_image


class Capture(NamedTuple):
    taken: str | None = None
    """ISO 8601 on the camera's clock, with its offset from UTC if it recorded one."""
    latitude: float | None = None
    longitude: float | None = None


def read_capture(path: Path) -> Capture:
    """Whatever is absent or makes no sense is None: bad tags are no reason to lose a count."""
    with suppress(Exception), open_image(path) as (image, _):
        # The PNG plug-in's own `getexif` would decode every pixel in search of late tags.
        exif = Image.Image.getexif(image)
        return Capture(_time(exif.get_ifd(IFD.Exif)), *_position(exif.get_ifd(IFD.GPSInfo)))
    return Capture()


def _time(tags: dict[int, Any]) -> str | None:
    clock, offset = (
        str(tags.get(tag, "")).strip("\0 ")
        for tag in (Base.DateTimeOriginal, Base.OffsetTimeOriginal)
    )
    for text, layout in ((clock + offset, "%Y:%m:%d %H:%M:%S%z"), (clock, "%Y:%m:%d %H:%M:%S")):
        with suppress(ValueError):
            return datetime.strptime(text, layout).isoformat()
    return None


def _position(tags: dict[int, Any]) -> tuple[float | None, float | None]:
    with suppress(KeyError, TypeError, ValueError):
        latitude = _degrees(tags[GPS.GPSLatitude], tags[GPS.GPSLatitudeRef])
        longitude = _degrees(tags[GPS.GPSLongitude], tags[GPS.GPSLongitudeRef])
        # A camera with no fix writes zeros, or fractions over zero, which read as NaN.
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
            return latitude, longitude
    return None, None


def _degrees(parts: Any, hemisphere: str) -> float:
    degrees, minutes, seconds = map(float, parts)
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}[hemisphere[:1]]
    return round(sign * (degrees + minutes / 60 + seconds / 3600), 7)
