"""Checking each listed image's file, and bringing its boxes into the upright image's pixels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.header import Header, read_header
from wheatedge.data.images import read_image
from wheatedge.data.listing import Entry, Listing
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError

# Which of x and y are mirrored, after they have swapped places for the EXIF codes 5 to 8.
_MIRRORED_AXES = {5: [], 6: [0], 7: [0, 1], 8: [1]}
_DECODING_THREADS = 4

Advance = Callable[[int, int], None]


def check_images(listing: Listing, decode_all: bool, advance: Advance) -> None:
    """Read every header, and decode the files that may be cut off, or all of them."""
    doubtful: list[tuple[Entry, Path]] = []
    for done, entry in enumerate(listing.entries, 1):
        advance(done, len(listing.entries))
        if entry.path is None or not entry.path.exists():
            _leave_out(entry, listing.problems, "missing_images", f"{entry.name}, in {entry.where}")
            continue
        try:
            entry.header = read_header(entry.path)
        except WheatedgeError as error:
            _leave_out(entry, listing.problems, "unreadable_images", str(error))
            continue
        if decode_all or not entry.header.ends_properly:
            doubtful.append((entry, entry.path))
    with ThreadPoolExecutor(_DECODING_THREADS) as pool:
        faults = pool.map(_decoding_fault, [path for _, path in doubtful])
        for done, ((entry, _), fault) in enumerate(zip(doubtful, faults, strict=True), 1):
            advance(done, len(doubtful))
            if fault:
                _leave_out(entry, listing.problems, "unreadable_images", fault)
    for entry in listing.entries:
        if entry.usable and entry.header and len(entry.labels):
            _fit_to_frame(entry, entry.header, listing.problems)
        if entry.crowds and entry.header:
            _fit_to_frame(entry.crowds, entry.header, Problems())


def _decoding_fault(path: Path) -> str | None:
    try:
        read_image(path)
    except WheatedgeError as error:
        return str(error)
    return None


def _leave_out(entry: Entry, problems: Problems, kind: str, case: str) -> None:
    entry.usable = False
    problems.add(kind, case)


def _fit_to_frame(entry: Entry, header: Header, problems: Problems) -> None:
    upright = header.size
    if entry.in_fractions:
        entry.boxes_xyxy = entry.boxes_xyxy * np.array(upright * 2, np.float32)
        entry.in_fractions = False
    stated = entry.stated_size
    if stated is None or stated == upright:
        told_by_size = stated and header.orientation > 4 and upright[0] != upright[1]
        if header.orientation > 1 and not told_by_size:
            problems.add("assumed_upright", str(entry.path))
        return

    case = (
        f"{entry.path} is {upright[0]} x {upright[1]}"
        f"{' after its EXIF rotation' if header.orientation > 4 else ''}, "
        f"but {entry.where} says {stated[0]:g} x {stated[1]:g}"
    )
    as_stored = header.orientation > 4 and _same_shape(stated, upright[::-1])
    fits_stated = _fit_within(entry.boxes_xyxy, stated)
    if fits_stated and _same_shape(stated, upright):
        entry.boxes_xyxy = _scaled(entry.boxes_xyxy, stated, upright)
        problems.add("resized_images", case)
    elif fits_stated and as_stored:
        boxes = _scaled(entry.boxes_xyxy, stated, upright[::-1])
        entry.boxes_xyxy = _turned_upright(boxes, header)
        problems.add("rotated_images", case)
    elif as_stored and stated == upright[::-1] and _fit_within(entry.boxes_xyxy, upright):
        # Some tools show the photo upright, yet record its stored size.
        problems.add("assumed_upright", case)
    else:
        lost = header.orientation <= 4 and stated == upright[::-1]
        cause = "; it was turned, or lost its EXIF rotation, after labelling" if lost else ""
        _leave_out(entry, problems, "size_mismatches", case + cause)


def _same_shape(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) < 0.01


def _fit_within(boxes_xyxy: NDArray[np.float32], size: tuple[float, ...]) -> bool:
    """Whether every box's centre is in the frame; edges overhang in honest labels too."""
    return bool(((boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2 <= size).all())


def _scaled(
    boxes_xyxy: NDArray[np.float32], old: tuple[float, ...], new: tuple[float, ...]
) -> NDArray[np.float32]:
    return (boxes_xyxy * np.divide(new * 2, old * 2)).astype(np.float32)


def _turned_upright(boxes_xyxy: NDArray[np.float32], header: Header) -> NDArray[np.float32]:
    """Boxes on the stored pixels of a photo that lies on its side, moved to the upright photo."""
    boxes = boxes_xyxy[:, [1, 0, 3, 2]]
    for axis in _MIRRORED_AXES[header.orientation]:
        boxes[:, [axis, axis + 2]] = header.size[axis] - boxes[:, [axis + 2, axis]]
    return boxes
