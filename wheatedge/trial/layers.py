"""Vector files: plots' outlines to read, and a GeoPackage of heads and plots to write."""

import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio import warp

from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.tables import Row
from wheatedge.trial.book import MOST_PLOTS, Book, book_of, plot_column
from wheatedge.trial.mosaic import GDAL_ERRORS, Mosaic, transform_points

_VECTOR_ERRORS = (DataLayerError, DataSourceError, zipfile.BadZipFile, shapely.errors.ShapelyError)
_PIECES_AT_ONCE = 100
_NUMBERS = {"photos": int, "count": int} | dict.fromkeys(
    ("area_m2", "heads_per_m2", "heads_per_m2_se"), float
)


def read_outlines(path: Path, crs: Any) -> tuple[Book, dict[str, Any]]:
    """The plots, and each one's outline in the coordinate system `crs`."""
    if "!" in str(path.absolute()):
        raise WheatedgeError(
            f"GDAL cannot open {path.absolute()}: move it to a path without a '!'."
        )
    try:
        source, layer = _plots_layer(path)
        meta, _, shapes, columns = pyogrio.raw.read(
            source, layer, force_2d=True, datetime_as_string=True, max_features=MOST_PLOTS + 1
        )
        shapes = shapely.from_wkb(shapes, on_invalid="ignore")
    except (*_VECTOR_ERRORS, UnicodeError) as error:
        raise WheatedgeError(f"{path} cannot be read as outlines: {error}") from error
    if not meta["crs"]:
        raise WheatedgeError(f"{path} has no coordinate system: a Shapefile keeps it in its .prj.")
    headings = list(meta["fields"])
    rows = [[_text(value) for value in row] for row in zip(*columns, strict=True)]
    book = book_of(path, ((f"{path}, feature {n}", headings, row) for n, row in enumerate(rows, 1)))
    try:
        shapes = shapely.make_valid(reprojected(shapes, meta["crs"], crs))
    except (*GDAL_ERRORS, ValueError) as error:
        raise WheatedgeError(
            f"The coordinates in {path} do not fit its coordinate system, {meta['crs'][:40]}: "
            "assign it the right one in a GIS."
        ) from error
    outlines, plot_at = {}, plot_column(headings) or 0
    for row, shape in zip(rows, shapes, strict=True):
        if plot := row[plot_at].strip():
            if plot in outlines or shape is None or not shape.area:
                fault = "two outlines" if plot in outlines else "no outline that is a polygon"
                raise WheatedgeError(f"{path}: plot {plot} has {fault}.")
            outlines[plot] = shape
    return book, outlines


def _plots_layer(path: Path) -> tuple[str, str]:
    sources = [str(path.absolute())]
    if path.suffix.lower() == ".zip":  # GDAL alone would not look in the archive's folders.
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        sources = [f"/vsizip/{sources[0]}/{name}" for name in names if name[-4:].lower() == ".shp"]
    layers = [
        (source, name)
        for source in sources
        for name, kind in pyogrio.list_layers(source)
        if kind
        and ("Polygon" in kind or kind == "Unknown")
        and plot_column(list(pyogrio.read_info(source, name)["fields"])) is not None
    ]
    if len(layers) != 1:
        found = ", ".join(name for _, name in layers) or "none"
        raise WheatedgeError(
            f"{path} must have one layer of polygons with a field called plot, and has {found}."
        )
    return layers[0]


def _text(value: Any) -> str:
    """Whole numbers come as floats, and gaps as NaN, from a column that has gaps."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def overlapping(outlines: dict[str, Any], share: float) -> dict[str, list[str]]:
    """For each plot that has any, the others that cover over this share of it."""
    plots, shapes = list(outlines), np.array(list(outlines.values()))
    found: dict[str, list[str]] = {}
    for one, other in shapely.STRtree(shapes).query(shapes, "intersects").T:
        if one != other and (shapes[one] & shapes[other]).area > share * shapes[one].area:
            found.setdefault(plots[one], []).append(plots[other])
    return found


def reprojected(shapes: Any, source: Any, target: Any) -> Any:
    return shapely.transform(
        shapes, lambda points: np.array(warp.transform(source, target, *points.T)).T
    )


def write_heads(
    path: Path,
    pieces: Iterable[tuple[Mosaic, str | None, Detections]],
    class_names: Sequence[str],
    crs: Any,
) -> None:
    """Add a layer of points, from each piece's mosaic, plot and boxes in the mosaic's pixels."""
    pieces, is_first = iter(pieces), True
    while (batch := list(islice(pieces, _PIECES_AT_ONCE))) or is_first:
        points: list[Any] = []
        columns: dict[str, list[Any]] = {"plot": [], "score": [], "label": []}
        for mosaic, plot, found in batch:
            centres = found.boxes_xyxy.astype(float).reshape(-1, 2, 2).mean(axis=1)
            on_map = shapely.points(transform_points(centres, mosaic.pixel_to_map))
            points.extend(reprojected(on_map, mosaic.crs, crs))
            columns["plot"] += [plot or ""] * len(found)
            columns["score"] += found.scores.astype(float).round(4).tolist()
            columns["label"] += [class_names[label] for label in found.labels]
        _write(path, "heads", "Point", points, columns, crs, append=not is_first)
        is_first = False


def write_plots(path: Path, rows: Sequence[Row], outlines: dict[str, Any], mosaic: Mosaic) -> None:
    shapes = [mosaic.on_map(outlines[row["plot"]]) for row in rows]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    _write(path, "plots", "MultiPolygon", shapes, columns, mosaic.crs, append=False)


def _write(
    path: Path,
    layer: str,
    kind: str,
    shapes: list[Any],
    columns: dict[str, list[Any]],
    crs: Any,
    append: bool,
) -> None:
    """To a GeoPackage, with None as null."""
    numbers = _NUMBERS if layer == "plots" else {"score": float}
    arrays = [
        np.array([value or 0 for value in values], numbers[name])
        if name in numbers
        else np.array(values, object)
        for name, values in columns.items()
    ]
    try:
        pyogrio.raw.write(
            str(path.absolute()),
            shapely.to_wkb(np.array(shapes, object)),
            arrays,
            list(columns),
            [np.array([value is None for value in values], bool) for values in columns.values()],
            layer=layer,
            driver="GPKG",
            geometry_type=kind,
            promote_to_multi=kind.startswith("Multi"),
            crs=crs.to_wkt(),
            append=append,
            dataset_options={"VERSION": "1.2"},  # An older QGIS warns of later versions.
            # Outlines may well have a field called fid or geom.
            layer_options={"FID": "wheatedge_fid", "GEOMETRY_NAME": "wheatedge_geom"},
        )
    except _VECTOR_ERRORS as error:
        raise WheatedgeError(f"The GeoPackage cannot be written: {error}") from error
