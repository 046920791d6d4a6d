"""A drawn wheat field with exact labels, for the demo and the tests."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.files import replacing, write_text

_SUBPIXEL_BITS = 4
LENGTH_TO_BOX_SIDE = 1.3
"""A drawn head's length over the square root of its box's area."""


class _Palette(NamedTuple):
    soil: tuple[int, int, int]
    leaf: tuple[int, int, int]
    head: tuple[int, int, int]


_PALETTE_OF_DOMAIN = {
    "synthetic_green": _Palette((38, 40, 26), (62, 112, 52), (158, 186, 108)),
    "synthetic_turning": _Palette((56, 46, 32), (104, 122, 56), (196, 190, 112)),
    "synthetic_ripe": _Palette((62, 46, 32), (140, 116, 68), (222, 190, 128)),
}


def draw_field(
    size: int | tuple[int, int], heads: int, seed: int = 0, head_length: float | None = None
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Draw an RGB field of side `size` (or width, height), and return it with `heads` xyxy boxes.

    A head is about `head_length` pixels long: by default a tenth of the shorter side, as in
    GWHD, or less where that many heads would bury one another.
    """
    width, height = (size, size) if isinstance(size, int) else size
    rng = np.random.default_rng(seed)
    palette = list(_PALETTE_OF_DOMAIN.values())[seed % len(_PALETTE_OF_DOMAIN)]
    length = head_length or min(0.1 * min(width, height), (width * height / (heads + 1)) ** 0.5)
    image = _draw_canopy(width, height, length, palette, rng)
    centres = _scatter(heads, width, height, rng)
    boxes = np.array([_draw_head(image, centre, length, palette, rng) for centre in centres])
    grain = rng.integers(0, 12, (height, width), np.uint8)
    image = np.asarray(cv2.add(image, cv2.cvtColor(grain, cv2.COLOR_GRAY2RGB)), np.uint8)
    return image, boxes.reshape(-1, 4).round().clip(0, [width, height] * 2).astype(np.float32)


def write_synthetic_dataset(
    folder: Path | str,
    train: int = 200,
    val: int = 30,
    test: int = 30,
    size: int = 512,
    seed: int = 0,
) -> Path:
    """Write that many fields to each split in GWHD 2021's layout, and return the folder."""
    folder = Path(folder)
    rng = np.random.default_rng(seed)
    domains = list(_PALETTE_OF_DOMAIN)
    for split, count in {"train": train, "val": val, "test": test}.items():
        rows = ["image_name,BoxesString,domain"]
        for index in range(count):
            heads = 0 if index % 25 == 7 else int(rng.integers(10, 60))
            field_seed = int(rng.integers(2**31))
            image, boxes = draw_field(size, heads, field_seed)
            name = f"{split}_{index:04d}.jpg"
            with replacing(folder / "images" / name) as temporary:
                cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tofile(temporary)
            text = ";".join(" ".join(f"{side:.0f}" for side in box) for box in boxes.tolist())
            rows.append(f"{name},{text or 'no_box'},{domains[field_seed % len(domains)]}")
        if count:
            write_text(folder / f"competition_{split}.csv", "\n".join(rows) + "\n")
    return folder


def _scatter(count: int, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Points in distinct cells of a grid, so that heads may cross but none is hidden."""
    columns = max(1, round((1.5 * count * width / height) ** 0.5))
    rows = int(1.5 * count / columns) + 1
    cells = rng.choice(columns * rows, count, replace=False)
    corners = np.stack([cells % columns, cells // columns], axis=1)
    return (corners + rng.uniform(0.15, 0.85, (count, 2))) * [width / columns, height / rows]


def _draw_canopy(
    width: int, height: int, length: float, palette: _Palette, rng: np.random.Generator
) -> NDArray[np.uint8]:
    patches = rng.uniform(0.5, 1.4, (12, 12, 1)) * palette.soil
    image = np.asarray(cv2.resize(patches.astype(np.uint8), (width, height)), np.uint8)
    count = int(5 * width * height / length**2)
    along = np.linspace(-1, 1, 9)
    angles = rng.uniform(0, np.pi, (count, 1))
    spines = length * (
        rng.uniform(0.6, 1.6, (count, 1)) * along + 1j * rng.normal(0, 0.25, (count, 1)) * along**2
    )
    blades = 1j * length * rng.uniform(0.015, 0.08, (count, 1)) * (1 - along**2)
    outlines = np.hstack([spines + blades, (spines - blades)[:, ::-1]]) * np.exp(1j * angles)
    outlines += rng.uniform(0, width, (count, 1)) + 1j * rng.uniform(0, height, (count, 1))
    # Leaves drawn later lie higher in the canopy, and catch more light.
    light = np.linspace(0.35, 1.15, count)[:, None] * rng.uniform(0.8, 1.2, (count, 1))
    colours = light * palette.leaf + rng.normal(0, 4, (count, 3))
    for outline, colour in zip(_fixed_point(outlines), colours.tolist(), strict=True):
        cv2.fillPoly(image, [outline], colour, cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.asarray(cv2.blur(image, (3, 3)), np.uint8)


def _draw_head(
    image: NDArray[np.uint8],
    centre: np.ndarray,
    typical_length: float,
    palette: _Palette,
    rng: np.random.Generator,
) -> list[float]:
    """Draw a stem, awns and two rows of spikelets, and return the box round the spikelets."""
    length = typical_length * rng.uniform(0.65, 1.2)
    girth = typical_length * rng.uniform(0.07, 0.1)
    turn, origin = np.exp(1j * rng.uniform(0, 2 * np.pi)), complex(*centre)
    colour = rng.uniform(0.75, 1.1) * np.array(palette.head)

    along = np.linspace(0.4, -0.4, 12)[:, None]
    sides = np.resize([1, -1], 12)[:, None]
    seats = length * along + 0.8j * girth * sides * (1 - 2 * along**2)
    leans = np.exp(0.45j * sides)
    around = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    oval = 0.13 * length * np.cos(around) + 0.75j * girth * np.sin(around)
    spikelets = (seats + leans * oval) * turn + origin
    awns = (seats + np.sqrt(leans) * [0, rng.uniform(0.1, 0.45) * length]) * turn + origin
    stem = length * np.array([[-0.4, -0.8, -1.2 + 0.1j]]) * turn + origin

    for lines, thickness in ((stem, max(1, round(girth / 2.5))), (awns, 1)):
        shade = (0.7 * colour).tolist()
        points = list(_fixed_point(lines))
        cv2.polylines(image, points, False, shade, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    rims = _fixed_point(spikelets)
    faces = _fixed_point((seats + 0.75 * leans * oval) * turn + origin)
    for rim, face, light in zip(rims, faces, rng.uniform(0.88, 1.1, 12), strict=True):
        cv2.fillConvexPoly(image, rim, (0.6 * colour).tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.fillConvexPoly(image, face, (light * colour).tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
    x, y = spikelets.real, spikelets.imag
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def _fixed_point(points: np.ndarray) -> NDArray[np.int32]:
    """Complex points (...) as the (..., 2) sub-pixel integers that OpenCV draws."""
    return (np.stack([points.real, points.imag], axis=-1) * 2**_SUBPIXEL_BITS).astype(np.int32)
