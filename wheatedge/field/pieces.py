"""Counting one piece of a mosaic, and joining the pieces' results into the mosaic's."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from wheatedge.detections import Detections
from wheatedge.field.outputs import Outputs
from wheatedge.field.photos import Photo, version_of
from wheatedge.field.pictures import LONGEST_JPEG_SIDE, annotated_jpeg
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.inference.detector import Detector
from wheatedge.inference.source import centred_on_valid
from wheatedge.inference.trust import HEAD_MM
from wheatedge.model_info import ModelInfo
from wheatedge.trial.table import Subsample, tally_checks

SMALLEST_HEAD, _SMALL_HEAD = 18, 30
"""In pixels. Heads under 30 are undercounted by several percent, and under 18 by far more."""
_NO_DATA = "the mosaic holds no data here"


def coarsest_mm(info: ModelInfo, head_pixels: float) -> float:
    """The pixel size at which heads span `head_pixels`, or less if the model knows small ones."""
    return HEAD_MM / min(head_pixels, 0.75 * info.object_size / info.source_scale)


def count_piece(
    detector: Detector, thumbnail_side: int, pictures: Outputs | None, photo: Photo
) -> Counted:
    """Its boxes are in the mosaic's pixels."""
    piece = photo.piece
    assert piece
    source, inside = piece.read()
    area = piece.mosaic.area_m2(int(np.count_nonzero(inside)))
    empty = Counted(
        photo,
        version_of(photo),
        Detections.empty(),
        b"",
        width=piece.mosaic.width,
        height=piece.mosaic.height,
        scale=1,
        area_m2=area,
        withheld=_NO_DATA,
    )
    if not area:
        return empty
    judged = detector.judge(source, piece.mosaic.mm_per_pixel)
    found = judged.detections[centred_on_valid(judged.detections.boxes_xyxy, inside)]
    is_coarse = piece.mosaic.coarsest_mm > coarsest_mm(detector.info, _SMALL_HEAD)
    if pictures:
        pictures.write_picture(photo, annotated_jpeg(source, found, LONGEST_JPEG_SIDE, quality=90))
    return replace(
        empty,
        detections=replace(found, boxes_xyxy=piece.in_mosaic(found.boxes_xyxy)),
        thumbnail_jpeg=annotated_jpeg(source, found, thumbnail_side, quality=70),
        scale=judged.scale,
        heads_per_m2=None if judged.withheld else round(len(found) / area, 2),
        withheld=judged.withheld,
        checks=judged.checks + ("coarse pixels, so probably too low",) * is_coarse,
    )


def without_empty(results: Iterable[Result]) -> Iterator[Result]:
    """All but the pieces that hold no data."""
    return (each for each in results if isinstance(each, Failed) or each.withheld != _NO_DATA)


def subsample_of(result: Result) -> Subsample:
    if isinstance(result, Failed):
        return Subsample(None, None, ["no count: failed"])
    if result.withheld:
        return Subsample(None, result.area_m2, [f"no count: {result.withheld}"])
    return Subsample(len(result.detections), result.area_m2, result.checks)


def joined(photo: Photo, pieces: Sequence[Result]) -> Result:
    """Pieces with no count are left out of both heads and area. There is at least one piece."""
    finished = []
    for piece in pieces:
        if isinstance(piece, Failed):
            return Failed(photo, piece.reason)
        finished.append(replace(piece, photo=photo))
    if not (counted := [piece for piece in finished if not piece.withheld]):
        return next(without_empty(finished), finished[0])
    found = [piece.detections for piece in counted]
    area = sum(piece.area_m2 or 0 for piece in counted)
    return replace(
        counted[0],
        detections=Detections(
            np.concatenate([each.boxes_xyxy for each in found]),
            np.concatenate([each.scores for each in found]),
            np.concatenate([each.labels for each in found]),
        ),
        scale=statistics.median(piece.scale for piece in counted),
        heads_per_m2=round(sum(map(len, found)) / area, 2),
        area_m2=area,
        checks=tuple(tally_checks([*map(subsample_of, without_empty(pieces))], "pieces")),
    )
