"""Vector files: plots' outlines to read, and a GeoPackage of heads and plots to write."""

import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio import warp

from wheatedge.errors import WheatedgeError
from wheatedge.trial.book import MOST_PLOTS, Book, book_of, plot_column
from wheatedge.trial.mosaic import GDAL_ERRORS

_VECTOR_ERRORS = (DataLayerError, DataSourceError, zipfile.BadZipFile, shapely.errors.ShapelyError)


def read_outlines(path: Path, crs: Any) -> tuple[Book, dict[str, Any]]:
    """The plots, and each one's outline in the coordinate system `crs`."""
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


def write_layer(
    path: Path, name: str, kind: str, shapes: Any, columns: dict[str, Sequence[Any]], crs: Any
) -> None:
    """Add a layer to a GeoPackage. A column's type is that of its values, and None is null."""
    arrays, gaps = [], []
    for values in columns.values():
        gaps.append(np.array([value is None for value in values], bool))
        known = next((value for value in values if value is not None), 0.0)
        filled = [known if value is None else value for value in values]
        arrays.append(np.array(filled, object if isinstance(known, str) else None))
    # A field book may well have a column called fid or geom.
    options = {"FID": "wheatedge_fid", "GEOMETRY_NAME": "wheatedge_geom"}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            pyogrio.raw.write(
                str(path.absolute()),
                shapely.to_wkb(shapes),
                arrays,
                list(columns),
                gaps,
                layer=name,
                driver="GPKG",
                geometry_type=kind,
                promote_to_multi=kind.startswith("Multi"),
                crs=crs.to_wkt(),
                dataset_options={"VERSION": "1.2"},  # An older QGIS warns of later versions.
                layer_options=options,
            )
    except _VECTOR_ERRORS as error:
        raise WheatedgeError(f"The GeoPackage cannot be written: {error}") from error
