"""Everything that is done to one photo."""

import math

from wheatedge.data.images import read_pixels
from wheatedge.errors import WheatedgeError
from wheatedge.field.capture import read_capture
from wheatedge.field.options import CountOptions
from wheatedge.field.outputs import Outputs
from wheatedge.field.photos import Photo, printable, version_of
from wheatedge.field.pictures import LONGEST_JPEG_SIDE, annotated_jpeg
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.inference.detector import Detector
from wheatedge.inference.source import ArraySource


def count_photo(
    detector: Detector, options: CountOptions, thumbnail_side: int, outputs: Outputs, photo: Photo
) -> Result:
    try:
        # Noted first, so that a file replaced while it is being read is counted again on resuming.
        version = version_of(photo)
        pixels = read_pixels(photo.path)
    except (WheatedgeError, OSError) as error:
        return Failed(photo, printable(str(error).replace(str(photo.path), photo.name)))
    source = ArraySource(*pixels)
    found, scale = detector.find(source, detector.threshold, options.expected_scale(detector.info))
    if options.annotate:
        outputs.write_picture(photo, annotated_jpeg(source, found, LONGEST_JPEG_SIDE, quality=90))
    ground = source.width * source.height if pixels.valid is None else int(pixels.valid.sum())
    side_seen = math.ceil(scale * max(source.width, source.height))
    return Counted(
        photo,
        version,
        found,
        source.width,
        source.height,
        scale,
        options.heads_per_m2(len(found), ground),
        read_capture(photo.path),
        annotated_jpeg(source, found, min(thumbnail_side, side_seen), quality=70),
    )
