"""Everything that is done to one video."""

from collections.abc import Callable
from contextlib import closing

from wheatedge.detections import Detections
from wheatedge.field.capture import Capture
from wheatedge.field.oddities import fingerprint
from wheatedge.field.options import CountOptions
from wheatedge.field.outputs import Outputs
from wheatedge.field.photos import Photo, version_of
from wheatedge.field.pictures import annotated_jpeg
from wheatedge.field.result import Counted
from wheatedge.inference.detector import Detector
from wheatedge.inference.source import ArraySource
from wheatedge.video.annotate import write_annotated
from wheatedge.video.counter import VideoCounter
from wheatedge.video.file import VideoFile
from wheatedge.video.heads import as_detections


def count_video(
    detector: Detector,
    options: CountOptions,
    thumbnail_side: int,
    outputs: Outputs,
    photo: Photo,
    advance: Callable[[float], object],
) -> Counted:
    """`advance` is told the share of the frames that have been read."""
    video, version = VideoFile(photo.path), version_of(photo)
    counter, heads, poses = VideoCounter(detector, options.mm_per_pixel), [], []
    with closing(counter):
        for frame in video:
            heads += counter.add(frame)
            poses += [counter.pose] * options.annotate
            advance(min(video.frames / video.stated_frames, 0.99) if video.stated_frames else 0)
        heads += counter.flush()
    if withheld := counter.withheld:
        heads = []
    if options.annotate:
        with outputs.picture(photo, ".mp4") as draft:
            write_annotated(photo.path, draft, heads, poses)
    sample, judged = counter.finder.fullest or (frame, None)
    source, found = ArraySource(sample), as_detections(heads)
    pixels = source.width * source.height
    area = (options.area_m2(pixels) or 0) * counter.area_in_frames or None
    damage = [f"cut short or damaged ({video.seconds:.1f} s could be read)"] * video.is_damaged
    shown = judged.detections if judged else Detections.empty()
    return Counted(
        photo,
        version,
        found,
        annotated_jpeg(source, shown, thumbnail_side, quality=70),
        width=source.width,
        height=source.height,
        scale=judged.scale if judged else 1,
        heads_per_m2=round(len(found) / area, 2) if area and not withheld else None,
        capture=Capture(),
        area_m2=area,
        withheld=withheld,
        checks=() if withheld else (*damage, *counter.checks, *options.check_area(found, pixels)),
        fingerprint=fingerprint(source),
        frames=[head.frame for head in heads],
    )
