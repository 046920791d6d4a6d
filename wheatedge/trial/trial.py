"""A trial: its plots, and which photos or which ground belong to each."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.tables import Row
from wheatedge.trial.assign import plots_of
from wheatedge.trial.book import Book, read_book
from wheatedge.trial.table import Subsample, plot_row

if TYPE_CHECKING:
    from wheatedge.trial.mosaic import Mosaic

_OUTLINE_SUFFIXES = (".gpkg", ".shp", ".zip", ".geojson", ".json")
_BOOK_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_NEARLY_ALL = 0.99
_SHOWN = 3


class Trial:
    def __init__(
        self, path: Path, photos: dict[str, Path], by: Sequence[str] = (), inset: float = 0
    ) -> None:
        """`path` is a field book or outlines, and `photos` are the files to count, by name."""
        self.path = path
        self.plot_of: dict[str, str] = {}
        self.strays: dict[str, str] = {}
        """Why each photo that has no plot has none."""
        self.mosaic: Mosaic | None = None
        self.outlines: dict[str, Any] = {}
        """On the mosaic's ground, less the inset."""
        self._checks: dict[str, list[str]] = defaultdict(list)
        if path.suffix.lower() not in (*_BOOK_SUFFIXES, *_OUTLINE_SUFFIXES):
            raise WheatedgeError(
                f"{path} is neither a field book (CSV or .xlsx) nor outlines (GeoPackage, "
                "Shapefile, zipped Shapefile or GeoJSON): save it as one of those."
            )
        if not path.is_file():
            raise WheatedgeError(f"There is no file at {path}.")
        if not 0 <= inset < math.inf:
            raise WheatedgeError(f"--inset must be 0 or more metres, not {inset}.")
        if path.suffix.lower() in _OUTLINE_SUFFIXES:
            self.book = self._read_outlines([*photos.values()], inset)
        elif inset:
            raise WheatedgeError(f"--inset needs outlines, and {path} is a field book.")
        else:
            self.book = self._read_book([*photos])
        self.by = [self._column(name) for name in dict.fromkeys(by)]

    def _column(self, name: str) -> str:
        if (column := self.book.column(name)) is None:
            columns = ", ".join(next(iter(self.book.plots.values()))) or "none but plot"
            raise WheatedgeError(
                f"--by {name} is not a column of {self.path}, which has {columns}."
            )
        return column

    def _read_book(self, photos: list[str]) -> Book:
        book = read_book(self.path)
        fitting, missing = plots_of(photos, book)
        for photo, plots in fitting.items():
            if len(plots) == 1:
                self.plot_of[photo] = plots[0]
                continue
            self.strays[photo] = f"fits several plots ({_few(plots)})" if plots else "fits no plot"
            for plot in plots:
                self._checks[plot] = ["a photo that also fits another plot is left out"]
        if not self.plot_of:
            raise WheatedgeError(
                f"No photo belongs to one plot of {self.path}: {photos[0]} {self.strays[photos[0]]}"
                f". Name the photos or their folders as in plot-{next(iter(book.plots))}, or list "
                "each plot's in a column called image."
            )
        for plot, names in missing.items():
            self._checks[plot].append(f"a listed photo is missing or not unique ({_few(names)})")
        return book

    def _read_outlines(self, files: list[Path], inset: float) -> Book:
        with explain_missing_extra():
            from wheatedge.trial.layers import overlapping, read_outlines
            from wheatedge.trial.mosaic import Mosaic

        if len(files) != 1:
            raise WheatedgeError(
                f"Outlines go with one mosaic, not {len(files):,} files: count each by itself."
            )
        self.mosaic = mosaic = Mosaic(files[0])
        book, shapes = read_outlines(self.path, mosaic.crs)
        self.outlines = {plot: mosaic.on_ground(shape, inset) for plot, shape in shapes.items()}
        if not any(outline.area for outline in self.outlines.values()):
            raise WheatedgeError(f"An --inset of {inset:g} metres leaves nothing of any plot.")
        if not any(map(mosaic.pieces, self.outlines.values())):
            raise WheatedgeError(
                f"No plot of {self.path} lies on {mosaic.path}: check that both have the right "
                "coordinate system."
            )
        for plot, others in overlapping(self.outlines, 1 - _NEARLY_ALL).items():
            self._checks[plot].append(f"overlaps another plot ({_few(others)})")
        return book

    def rows(self, samples: Iterable[tuple[str, Subsample]]) -> list[Row]:
        """The rows of `plots.csv`, from each sample with its plot."""
        of_plot = defaultdict(list)
        for plot, sample in samples:
            of_plot[plot].append(sample)
        return [
            plot_row(
                plot,
                facts,
                of_plot[plot],
                self._coverage(plot, of_plot[plot]) + self._checks[plot],
                self.mosaic is not None,
            )
            for plot, facts in self.book.plots.items()
        ]

    def _coverage(self, plot: str, samples: Sequence[Subsample]) -> list[str]:
        if self.mosaic is None:
            return [] if samples else ["no photo"]
        if not (whole := self.mosaic.area_m2(self.outlines[plot].area)):
            return ["nothing is left by the inset"]
        if not samples:
            return ["off the mosaic"]
        # A piece that could not be read has no area, and says so itself.
        share = sum(sample.area_m2 or math.inf for sample in samples) / whole
        return [f"partly off the mosaic ({share:.0%} is on it)"] if share < _NEARLY_ALL else []


def _few(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN
    return ", ".join(names[:_SHOWN]) + f" and {more:,} more" * (more > 0)
