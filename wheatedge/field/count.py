"""A whole counting run: from paths to a folder of results, resumed if it was interrupted."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from wheatedge import bundled
from wheatedge.data.folders import GENERATED_MARK
from wheatedge.errors import WheatedgeError
from wheatedge.field.journal import JOURNAL_NAME, Journal
from wheatedge.field.labels import write_labels
from wheatedge.field.one_photo import count_photo
from wheatedge.field.options import CountOptions
from wheatedge.field.outputs import PICTURES, Outputs
from wheatedge.field.photos import Photo, find_photos
from wheatedge.field.pictures import thumbnail_side
from wheatedge.field.report import write_report
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.field.settings import settings_of
from wheatedge.field.tables import count_row, write_counts, write_detections
from wheatedge.files import refuse_existing
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import Progress, prefetch
from wheatedge.tables import Row, Table


@dataclass(frozen=True)
class Counts(Table):
    """The rows of `counts.csv`, one for each photo, with None in the empty cells."""

    rows: list[Row] = field(repr=False)
    device: str
    resumed: int
    """How many of the counts an interrupted run had already made."""

    @property
    def counts(self) -> dict[str, int]:
        return {row["image"]: row["count"] for row in self.rows if row["count"] is not None}

    @property
    def failures(self) -> dict[str, str]:
        """The reason for each photo that has no count."""
        return {row["image"]: row["error"] for row in self.rows if row["count"] is None}


def count(
    photos: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] = bundled.NAME,
    *,
    threshold: float | None = None,
    mm_per_pixel: float | None = None,
    plot_area: float | None = None,
    scale: float | None = None,
    device: str = "auto",
    annotate: bool = False,
    labels: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Counts:
    """Count heads, as `wheatedge count` does; `pandas.DataFrame` takes the result.

    `photos` are files and folders. Without `out`, no file is kept. A photo that cannot be counted
    raises nothing: its row gives the reason in `error`. `say` is given the command's notes.
    """
    options = CountOptions(mm_per_pixel, plot_area, annotate, labels)
    if out is None and (annotate or labels):
        raise WheatedgeError("Pictures and labels need a folder: name one with out=.")
    listed, notes = find_photos([photos] if isinstance(photos, str | os.PathLike) else [*photos])
    with (
        Detector(model, threshold, scale, len(listed), device) as detector,
        TemporaryDirectory() if out is None else nullcontext(os.fspath(out)) as folder,
    ):
        for note in (*notes, detector.describe()):
            say(note)
        return count_photos(listed, detector, folder, options, overwrite, progress)


def count_photos(
    photos: list[Photo],
    detector: Detector,
    out: str | os.PathLike[str],
    options: CountOptions | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Counts:
    """Count the photos that `find_photos` listed, and write the results in `out`."""
    if not detector.info.trained:
        raise WheatedgeError(
            "This model has random weights, for timing only: count with a trained one."
        )
    if not photos:
        raise WheatedgeError("There are no photos to count.")
    out, options = Path(out), options or CountOptions()
    progress = progress or (lambda done, total: None)
    journal_path = out / JOURNAL_NAME
    _protect(out, options, photos, overwrite, is_resumed=journal_path.exists())
    out.mkdir(parents=True, exist_ok=True)
    try:
        with closing(Journal(journal_path, settings_of(detector, options), overwrite)) as journal:
            outputs = Outputs(out, photos)
            if options.annotate:
                (out / PICTURES).mkdir(exist_ok=True)
                (out / PICTURES / GENERATED_MARK).touch()
            waiting = [photo for photo in photos if not journal.holds(photo)]
            resumed, failures = len(photos) - len(waiting), {}
            progress(resumed, len(photos))
            work = partial(count_photo, detector, options, thumbnail_side(len(photos)), outputs)
            with closing(prefetch(work, waiting, detector.threads)) as results:
                for done, result in enumerate(results, resumed + 1):
                    if isinstance(result, Failed):
                        failures[result.photo.name] = result.reason
                    else:
                        journal.add(result)
                    progress(done, len(photos))
            rows = _write_results(out, outputs, photos, journal, failures, detector, options)
            if overwrite:
                outputs.remove_pictures_except(
                    [photo for photo in photos if options.annotate and photo.name not in failures]
                )
            outputs.finish()
    except sqlite3.Error as error:
        raise WheatedgeError(
            f"{journal_path} cannot be used ({error}): another count may be writing there, "
            "the disk may be full, or the file may be damaged and need deleting."
        ) from error
    # A drive that dropped out fails every later photo, and the earlier counts are still good.
    if not failures:
        journal_path.unlink()
    return Counts(rows, detector.device, resumed)


def _protect(
    out: Path, options: CountOptions, photos: list[Photo], overwrite: bool, is_resumed: bool
) -> None:
    for name in ("counts.csv", "detections.csv", "report.html"):
        refuse_existing(out / name, overwrite)
    for name in [PICTURES] * options.annotate + [f"labels-{options.labels}"] * bool(options.labels):
        folder = (out / name).resolve()
        if not (folder.exists() and any(folder.iterdir())):
            continue
        if not (folder / GENERATED_MARK).exists() or any(
            photo.path.resolve().is_relative_to(folder) for photo in photos
        ):
            raise WheatedgeError(f"{folder} holds files of yours: choose another --out.")
        refuse_existing(folder, overwrite or is_resumed)


def _write_results(
    out: Path,
    outputs: Outputs,
    photos: list[Photo],
    journal: Journal,
    failures: dict[str, str],
    detector: Detector,
    options: CountOptions,
) -> list[Row]:
    def results() -> Iterator[Result]:
        for photo in photos:
            reason = failures.get(photo.name)
            yield journal.read(photo) if reason is None else Failed(photo, reason)

    def counted() -> Iterator[Counted]:
        return (result for result in results() if isinstance(result, Counted))

    class_names = detector.info.class_names
    rows = [count_row(result, class_names) for result in results()]
    counts = [row["count"] for row in rows if row["count"] is not None]
    with outputs.claiming("counts.csv") as path:
        write_counts(path, rows)
    with outputs.claiming("detections.csv") as path:
        write_detections(path, counted(), class_names)
    with outputs.claiming("report.html") as path:
        write_report(path, results(), counts, len(failures), detector.threshold)
    if options.labels:
        write_labels(out / f"labels-{options.labels}", options.labels, counted, class_names)
    return rows
