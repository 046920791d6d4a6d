"""Everything that is done to one photo."""

import math
from collections.abc import Callable

from wheatedge.data.images import read_pixels
from wheatedge.errors import WheatedgeError
from wheatedge.field.capture import read_capture
from wheatedge.field.oddities import fingerprint
from wheatedge.field.one_video import count_video
from wheatedge.field.options import CountOptions
from wheatedge.field.outputs import Outputs
from wheatedge.field.photos import Photo, printable, version_of
from wheatedge.field.pictures import LONGEST_JPEG_SIDE, annotated_jpeg
from wheatedge.field.pieces import count_piece
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import room_for
from wheatedge.inference.source import ArraySource
from wheatedge.video.file import is_video


def count_photo(
    detector: Detector,
    options: CountOptions,
    thumbnail_side: int,
    outputs: Outputs,
    photo: Photo,
    advance: Callable[[float], object] = lambda share: None,
) -> Result:
    try:
        if is_video(photo.path):
            return count_video(detector, options, thumbnail_side, outputs, photo, advance)
        if photo.piece:
            pictures = outputs if options.annotate else None
            with room_for(2 * math.prod(photo.piece.size)):  # Its masks take as much again.
                return count_piece(detector, thumbnail_side, pictures, photo)
        with room_for(photo.path):
            return _count(detector, options, thumbnail_side, outputs, photo)
    except (WheatedgeError, OSError) as error:
        reason = str(error)
    except Exception as error:  # Such as a lack of memory, which each library reports its own way.
        reason = f"{photo.name} could not be counted: {type(error).__name__} {error}"
    return Failed(photo, printable(reason.replace(str(photo.path), photo.name).strip()))


def _count(
    detector: Detector, options: CountOptions, thumbnail_side: int, outputs: Outputs, photo: Photo
) -> Counted:
    # Noted first, so that a file replaced while it is being read is counted again on resuming.
    version = version_of(photo)
    pixels = read_pixels(photo.path)
    source = ArraySource(*pixels)
    judged = detector.judge(source, options.mm_per_pixel)
    found = judged.detections
    if options.annotate:
        outputs.write_picture(photo, annotated_jpeg(source, found, LONGEST_JPEG_SIDE, quality=90))
    ground = source.width * source.height if pixels.valid is None else int(pixels.valid.sum())
    area = options.area_m2(ground)
    side_seen = math.ceil(judged.scale * max(source.width, source.height))
    return Counted(
        photo,
        version,
        found,
        annotated_jpeg(source, found, min(thumbnail_side, side_seen), quality=70),
        width=source.width,
        height=source.height,
        scale=judged.scale,
        heads_per_m2=round(len(found) / area, 2) if area and not judged.withheld else None,
        capture=read_capture(photo.path),
        area_m2=area,
        withheld=judged.withheld,
        checks=(*judged.checks, *options.check_area(found, ground)),
        fingerprint=fingerprint(source),
    )
