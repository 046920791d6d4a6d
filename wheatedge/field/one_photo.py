"""Everything that is done to one photo."""

import math
from pathlib import Path

from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.field.capture import read_capture
from wheatedge.field.options import CountOptions
from wheatedge.field.photos import Photo, printable, version_of
from wheatedge.field.pictures import LONGEST_JPEG_SIDE, annotated_jpeg
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.files import replacing
from wheatedge.inference.detector import Detector
from wheatedge.inference.view import Pyramid


def count_photo(
    detector: Detector, options: CountOptions, thumbnail_side: int, annotated: Path, photo: Photo
) -> Result:
    try:
        # Noted first, so that a file replaced while it is being read is counted again on resuming.
        version = version_of(photo)
        pyramid = Pyramid(read_image(photo.path))
    except (WheatedgeError, OSError) as error:
        return Failed(photo, printable(str(error).replace(str(photo.path), photo.name)))
    found, scale = detector.find(pyramid, detector.threshold, options.expected_scale(detector.info))
    if options.annotate:
        with replacing(annotated / f"{photo.stem}.jpg") as temporary:
            temporary.write_bytes(annotated_jpeg(pyramid, found, LONGEST_JPEG_SIDE, quality=90))
    side_seen = math.ceil(scale * max(pyramid.width, pyramid.height))
    return Counted(
        photo,
        version,
        found,
        pyramid.width,
        pyramid.height,
        scale,
        options.heads_per_m2(len(found), pyramid.width * pyramid.height),
        read_capture(photo.path),
        annotated_jpeg(pyramid, found, min(thumbnail_side, side_seen), quality=70),
    )
