"""A whole counting run: from paths to a folder of results, resumed if it was interrupted."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from wheatedge import bundled
from wheatedge.data.folders import GENERATED_MARK
from wheatedge.errors import WheatedgeError
from wheatedge.field.by_plot import whole_result, write_by_plot
from wheatedge.field.journal import JOURNAL_NAME, Journal
from wheatedge.field.labels import write_labels
from wheatedge.field.layout import Layout
from wheatedge.field.oddities import find_oddities
from wheatedge.field.one_photo import count_photo
from wheatedge.field.options import CountOptions
from wheatedge.field.outputs import PICTURES, Outputs
from wheatedge.field.photos import Photo, find_photos
from wheatedge.field.pictures import thumbnail_side
from wheatedge.field.report import write_report
from wheatedge.field.result import Counted, Counts, Failed, Result
from wheatedge.field.settings import record_of, settings_of
from wheatedge.field.tables import count_row, write_counts, write_detections
from wheatedge.files import refuse_existing, write_text
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import Progress, prefetch
from wheatedge.video.file import is_video

_NO_USUAL = (
    "This model's file does not say what is usual for it, so photos that are unlike its training "
    "photos will not be marked."
)


def count(
    photos: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] = bundled.NAME,
    *,
    plots: str | os.PathLike[str] | None = None,
    by: str | Sequence[str] = (),
    inset: float = 0,
    threshold: float | None = None,
    mm_per_pixel: float | None = None,
    photo_area: float | None = None,
    scale: float | None = None,
    device: str = "auto",
    annotate: bool = False,
    labels: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Counts:
    """Count heads, as `wheatedge count` does; `pandas.DataFrame` takes the result.

    `photos` are photos, videos and folders. Without `out`, no file is kept. A photo that cannot be
    counted raises nothing: its row gives the reason in `error`. `say` is given the command's notes.
    With `plots`, a field book or outlines, the result's `plots` and `means` hold the trial's
    tables.
    """
    options = CountOptions(mm_per_pixel, photo_area, annotate, labels)
    if out is None and (annotate or labels):
        raise WheatedgeError("Pictures and labels need a folder: name one with out=.")
    listed, notes = find_photos([photos] if isinstance(photos, str | os.PathLike) else [*photos])
    layout = Layout(listed, plots, [by] if isinstance(by, str) else by, inset)
    with (
        Detector(model, threshold, scale, layout.at_once, device) as detector,
        TemporaryDirectory() if out is None else nullcontext(os.fspath(out)) as folder,
    ):
        for note in notes + layout.notes:
            say(note)
        return count_photos(listed, detector, folder, options, overwrite, progress, say, layout)


def count_photos(
    photos: list[Photo],
    detector: Detector,
    out: str | os.PathLike[str],
    options: CountOptions | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], object] = lambda _: None,
    layout: Layout | None = None,
) -> Counts:
    """Count the photos that `find_photos` listed, and write the results in `out`."""
    detector.require_trained()
    if not photos:
        raise WheatedgeError("There are no photos to count.")
    out, options = Path(out), options or CountOptions()
    layout = layout or Layout(photos)
    failures = layout.refuse_coarse(detector.info)
    parts = [part for part in layout.all_parts if part.name not in failures]
    progress = progress or (lambda done, total: None)
    journal_path = out / JOURNAL_NAME
    _protect(out, options, layout, overwrite, is_resumed=journal_path.exists())
    out.mkdir(parents=True, exist_ok=True)
    try:
        with closing(Journal(journal_path, settings_of(detector, options), overwrite)) as journal:
            waiting = [part for part in parts if not journal.holds(part)]
            resumed = len(parts) - len(waiting)
            if resumed < len(journal):  # This is no retry: the results there are of other photos.
                _refuse_results(out, layout, overwrite)
            say(detector.describe())
            if detector.info.usual is None:
                say(_NO_USUAL)
            outputs = Outputs(out, photos)
            if options.annotate:
                (out / PICTURES).mkdir(exist_ok=True)
                (out / PICTURES / GENERATED_MARK).touch()
            progress(resumed, len(parts))
            work = partial(count_photo, detector, options, thumbnail_side(len(parts)), outputs)
            stills, done = [part for part in waiting if not is_video(part.path)], resumed
            # Videos take long, so they run in this thread, where Ctrl-C can stop them.
            videos = (
                work(part, lambda share: progress(done + share, len(parts)))
                for part in waiting
                if is_video(part.path)
            )
            with closing(prefetch(work, stills, detector.threads)) as results:
                for done, result in enumerate(chain(results, videos), resumed + 1):
                    if isinstance(result, Failed):
                        failures[result.photo.name] = result.reason
                    else:
                        journal.add(result)
                    progress(done, len(parts))
            read = _reader(layout, journal, failures)
            counts = _write_results(out, outputs, layout, read, detector, options)
            if overwrite:
                outputs.remove_pictures_except(
                    [part for part in parts if options.annotate and part.name not in failures]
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
    return replace(counts, resumed=resumed)


def _refuse_results(out: Path, layout: Layout, may_replace: bool) -> None:
    for name in ("counts.csv", "detections.csv", "report.html", *layout.results):
        if layout.trial and (out / name).resolve() == layout.trial.path.resolve():
            raise WheatedgeError(f"The results would replace {out / name}: choose another --out.")
        refuse_existing(out / name, may_replace)


def _protect(
    out: Path, options: CountOptions, layout: Layout, overwrite: bool, is_resumed: bool
) -> None:
    if options.labels and layout.has_outlines:
        raise WheatedgeError("--labels would leave the heads outside the outlines unlabelled.")
    if options.labels and all(is_video(photo.path) for photo in layout.photos):
        raise WheatedgeError("--labels needs photos: it makes no labels from videos.")
    _refuse_results(out, layout, overwrite or is_resumed)
    for name in [PICTURES] * options.annotate + [f"labels-{options.labels}"] * bool(options.labels):
        folder = (out / name).resolve()
        if not (folder.exists() and any(folder.iterdir())):
            continue
        if not (folder / GENERATED_MARK).exists() or any(
            photo.path.resolve().is_relative_to(folder) for photo in layout.photos
        ):
            raise WheatedgeError(f"{folder} holds files of yours: choose another --out.")
        refuse_existing(folder, overwrite or is_resumed)


def _reader(
    layout: Layout, journal: Journal, failures: dict[str, str]
) -> Callable[[Photo], Result]:
    """Reads a photo's final result, with the doubts that the whole run raises."""
    finished = (journal.read(part) for part in layout.all_parts if part.name not in failures)
    oddities = find_oddities(counted for counted in finished if not counted.withheld)
    for name, reason in layout.trial.strays.items() if layout.trial else ():
        oddities.setdefault(layout.parts[name][0].name, []).append(reason)

    def read(photo: Photo) -> Result:
        if photo.name in failures:
            return Failed(photo, failures[photo.name])
        counted = journal.read(photo)
        return replace(counted, checks=(*counted.checks, *oddities.get(photo.name, ())))

    return read


def _write_results(
    out: Path,
    outputs: Outputs,
    layout: Layout,
    read: Callable[[Photo], Result],
    detector: Detector,
    options: CountOptions,
) -> Counts:
    def results() -> Iterator[Result]:
        return (whole_result(layout, read, photo) for photo in layout.photos)

    def counted() -> Iterator[Counted]:
        return (r for r in results() if isinstance(r, Counted) and not r.withheld)

    class_names, record = detector.info.class_names, record_of(detector, options)
    counts = Counts([], detector.device, resumed=0, failures={}, checks={})
    for result in results():
        counts.rows.append(count_row(result, class_names))
        if layout.trial and not layout.has_outlines:
            counts.rows[-1]["plot"] = layout.plot_of.get(result.photo.name)
        if isinstance(result, Failed):
            counts.failures[result.photo.name] = result.reason
        elif result.checks:
            counts.checks[result.photo.name] = result.checks
    with outputs.claiming("counts.csv") as path:
        write_counts(path, counts.rows)
    with outputs.claiming("detections.csv") as path:
        has_videos = any(is_video(photo.path) for photo in layout.photos)
        write_detections(path, counted(), class_names, has_videos)
    counts = write_by_plot(outputs, layout, read, counts, class_names)
    record["options"] |= layout.options
    with outputs.claiming("run.json") as path:
        write_text(path, json.dumps(record, indent=2, default=float) + "\n")
    with outputs.claiming("report.html") as path:
        write_report(path, layout, read, counts, record)
    if options.labels:
        folder = out / f"labels-{options.labels}"
        write_labels(
            folder, options.labels, lambda: (c for c in counted() if c.frames is None), class_names
        )
    return counts
