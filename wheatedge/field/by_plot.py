"""A run's results by plot and on the map: `plots.csv`, `means.csv` and `heads.gpkg`."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from wheatedge.field.layout import Layout
from wheatedge.field.outputs import Outputs
from wheatedge.field.photos import Photo
from wheatedge.field.pieces import joined, subsample_of, without_empty
from wheatedge.field.result import Counted, Counts, Result
from wheatedge.field.tables import write_table
from wheatedge.files import replacing
from wheatedge.trial.table import Subsample, mean_rows

Read = Callable[[Photo], Result]


def whole_result(layout: Layout, read: Read, photo: Photo) -> Result:
    """A file's result, from those of its parts."""
    parts = layout.parts[photo.name]
    return joined(photo, [*map(read, parts)]) if parts[0].piece else read(photo)


def write_by_plot(
    outputs: Outputs, layout: Layout, read: Read, counts: Counts, class_names: Sequence[str]
) -> Counts:
    """Gives `counts` with the plots' rows and their means."""
    if trial := layout.trial:
        plots = trial.rows(_samples(layout, read))
        counts = replace(counts, plots=plots, means=mean_rows(plots, trial.by) if trial.by else [])
    for name, rows in {"plots.csv": counts.plots, "means.csv": counts.means}.items():
        if rows:
            with outputs.claiming(name) as path:
                write_table(path, rows)
        else:
            outputs.discard(name)
    if not layout.mosaics:
        outputs.discard("heads.gpkg")
        return counts

    from wheatedge.trial.layers import write_heads, write_plots

    heads = (
        (part.piece.mosaic, layout.plot_of.get(part.name), result.detections)
        for part in layout.all_parts
        if part.piece and isinstance(result := read(part), Counted)
    )
    # Built apart, since neither SQLite nor GDAL can write in every folder that we can.
    with TemporaryDirectory() as scratch:
        built = Path(scratch, "heads.gpkg")
        if trial and trial.mosaic:
            write_plots(built, counts.plots, trial.outlines, trial.mosaic)
        write_heads(built, heads, class_names, next(iter(layout.mosaics.values())).crs)
        with outputs.claiming(built.name) as path, replacing(path) as temporary:
            shutil.copyfile(built, temporary)
    return counts


def _samples(layout: Layout, read: Read) -> Iterator[tuple[str, Subsample]]:
    """With outlines, a plot's samples are pieces. With a field book, they are whole files."""
    if layout.has_outlines:
        results = without_empty(map(read, layout.all_parts))
    else:
        results = (whole_result(layout, read, photo) for photo in layout.photos)
    for result in results:
        if (plot := layout.plot_of.get(result.photo.name)) is not None:
            yield plot, subsample_of(result)
