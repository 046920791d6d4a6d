"""How a run's files divide into what is counted, and which plot each part belongs to."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheatedge.data.folders import fold
from wheatedge.data.tiff import is_geotiff
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.field.photos import Photo, unused_stem
from wheatedge.field.pieces import SMALLEST_HEAD, coarsest_mm
from wheatedge.model_info import ModelInfo
from wheatedge.trial.trial import Trial
from wheatedge.video.file import is_video

if TYPE_CHECKING:
    from wheatedge.trial.mosaic import Mosaic

_MOST_PIECES = 4


class Layout:
    """A part is what is counted and journalled as one: a whole photo, or a piece of a mosaic."""

    def __init__(
        self,
        photos: Sequence[Photo],
        plots: str | os.PathLike[str] | None = None,
        by: Sequence[str] = (),
        inset: float = 0,
    ) -> None:
        if plots is None and (by or inset):
            raise WheatedgeError("--by and --inset need --plots.")
        self.photos, files = photos, {photo.name: photo.path for photo in photos}
        self.trial = None if plots is None else Trial(Path(plots), files, by, inset)
        self.has_outlines = bool(self.trial and self.trial.mosaic)
        self.options = {} if plots is None else {"plots": str(plots), "by": [*by], "inset": inset}
        self.parts = {photo.name: [photo] for photo in photos}
        self.plot_of = dict(self.trial.plot_of) if self.trial else {}
        """By the names of photos and of pieces."""
        self.mosaics: dict[str, Mosaic] = {}
        self.notes: list[str] = []
        self._stems = {fold(photo.stem) for photo in photos}
        if self.trial and self.trial.mosaic:
            self._cut(photos[0], self.trial.mosaic, self.trial.outlines)
        elif geotiffs := [photo for photo in photos if is_geotiff(photo.path)]:
            self._cut_whole(geotiffs)

    def _cut_whole(self, geotiffs: list[Photo]) -> None:
        try:
            with explain_missing_extra():
                from wheatedge.trial.mosaic import Mosaic
        except WheatedgeError as error:
            self.notes.append(f"The georeferencing of {geotiffs[0].name} is not used. {error}")
            return
        faults = []
        for photo in geotiffs:
            try:
                mosaic = Mosaic(photo.path)
                self._cut(photo, mosaic, {self.plot_of.get(photo.name): mosaic.extent})
            except WheatedgeError as error:
                faults.append(error)
        if faults:
            self.notes.append(f"GeoTIFFs that are taken as photos: {len(faults):,}. {faults[0]}")

    def _cut(self, photo: Photo, mosaic: "Mosaic", outlines: dict[Any, Any]) -> None:
        self.mosaics[photo.name], parts = mosaic, []
        for plot, outline in outlines.items():
            for number, piece in enumerate(mosaic.pieces(outline), 1):
                label = f"plot {plot}, " * (plot is not None) + f"piece {number}"
                stem = unused_stem(f"{photo.stem}_{label.replace(',', '')}.jpg", self._stems)
                parts.append(Photo(photo.path, f"{photo.name}, {label}", stem, piece))
                if plot is not None:
                    self.plot_of[parts[-1].name] = plot
        self.parts[photo.name] = parts
        if len(self.mosaics) == 1:
            size = f"{mosaic.mm_per_pixel:,.2f} mm"
            self.notes.append(f"By its georeferencing, a pixel of {photo.name} covers {size}.")

    @property
    def all_parts(self) -> list[Photo]:
        return list(chain.from_iterable(self.parts.values()))

    @property
    def at_once(self) -> int:
        """How many parts may be counted together. Only a few pieces fit in memory."""
        videos = sum(is_video(photo.path) for photo in self.photos)
        return max(len(self.photos) - videos, min(len(self.all_parts) - videos, _MOST_PIECES))

    @property
    def results(self) -> list[str]:
        """The files that this run writes, beyond those of every run."""
        tables = ["plots.csv", "means.csv"][: 1 + bool(self.trial.by)] if self.trial else []
        return tables + ["heads.gpkg"] * bool(self.mosaics)

    def refuse_coarse(self, info: ModelInfo) -> dict[str, str]:
        """Leave uncut the mosaics that cannot show heads, and give the reason for each."""
        needed = coarsest_mm(info, SMALLEST_HEAD)
        reasons = {
            name: f"{name} is too coarse to show heads: a pixel covers {mosaic.coarsest_mm:,.2f} "
            f"mm, and counting needs {needed:.2f} mm or less. Fly lower or use a longer lens, and "
            "export the mosaic at its full resolution."
            for name, mosaic in self.mosaics.items()
            if mosaic.coarsest_mm > needed
        }
        if len(reasons) == len(self.parts):
            raise WheatedgeError(next(iter(reasons.values())))
        self.parts |= {photo.name: [photo] for photo in self.photos if photo.name in reasons}
        return reasons
