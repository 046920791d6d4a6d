"""From a folder or a label file to a `Dataset`."""

from pathlib import Path

import numpy as np

from wheatedge.data.boxes import mend_boxes, notice_corners
from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.formats.counts import read_counts
from wheatedge.data.formats.recognise import read_labels
from wheatedge.data.formats.rows import NoHeaderError
from wheatedge.data.frames import Advance, check_images
from wheatedge.data.listing import Entry, Listing
from wheatedge.data.repeats import drop_repeated_listings, identical_images, keep_splits_apart
from wheatedge.data.spellings import join_spellings
from wheatedge.data.splits import make_validation_split
from wheatedge.errors import WheatedgeError


def load_dataset(path: Path | str, seed: int = 0) -> Dataset:
    """Read labels of any known format. `seed` draws a validation split where they have none."""
    return _as_dataset(check_labels(Path(path), seed))


def load_boxes_or_counts(path: Path) -> Dataset:
    """What a model can be scored against. A table of manual counts has the one split `all`."""
    try:
        return load_dataset(path)
    except NoHeaderError:
        if path.is_dir():
            raise
    check_listing(listing := read_counts(path))
    return _as_dataset(listing)


def _as_dataset(listing: Listing) -> Dataset:
    if reason := why_unusable(listing):
        raise WheatedgeError(reason)
    samples = tuple(map(_as_sample, listing.usable))
    return Dataset(samples, listing.class_names, listing.notes, listing.split_note)


def _as_sample(entry: Entry) -> Sample:
    assert entry.path
    crowds = _as_sample(entry.crowds) if entry.crowds else None
    boxes, labels = entry.boxes_xyxy, entry.labels
    return Sample(entry.path, boxes, labels, entry.domain, entry.split, entry.count, crowds)


def check_labels(
    path: Path, seed: int = 0, decode_all: bool = False, advance: Advance = lambda *_: None
) -> Listing:
    """Read the labels and run every check, keeping the entries that were left out too."""
    listing = read_labels(path)
    if not listing.entries:
        raise WheatedgeError(" ".join([f"{path} lists no images.", *listing.problems.sentences()]))
    make_validation_split(listing, check_listing(listing, decode_all, advance), seed)
    return listing


def check_listing(
    listing: Listing, decode_all: bool = False, advance: Advance = lambda *_: None
) -> list[list[Entry]]:
    """Mend the entries or mark them left out, and give the groups that show the same photo."""
    join_spellings(listing)
    check_images(listing, decode_all, advance)
    identical = identical_images(listing.usable)
    drop_repeated_listings(listing, identical)
    identical = [[entry for entry in group if entry.usable] for group in identical]
    notice_corners(listing)
    mend_boxes(listing)
    keep_splits_apart(listing, identical)
    return identical


def why_unusable(listing: Listing) -> str | None:
    """The fault, if the set as a whole would only mislead a model."""
    usable, problems = listing.usable, listing.problems
    if not usable:
        return f"No image of the {len(listing.entries):,} can be used. {problems.sentences()[0]}"
    if listing.fault:
        return listing.fault
    # A few such boxes are slips, and are mended. Many mean that the numbers are in another layout.
    listed = sum(len(entry.listed_labels) for entry in listing.entries)
    for kind, fault in {
        "reversed_boxes": "end before they start, as if sizes were written for corners",
        "empty_boxes": "have no area inside their images",
    }.items():
        if problems.counts[kind] > max(10, listed / 4):
            count, first = problems.counts[kind], problems.cases[kind][0]
            return f"{count:,} of the {listed:,} boxes {fault} (first: {first})."
    boxes = np.concatenate([entry.boxes_xyxy for entry in usable])
    unread = any(problems.counts[kind] for kind in ("other_shapes", "crowd_boxes", "assumed_empty"))
    if not len(boxes) and (listed or unread):
        return " ".join(["No box is left in the data.", *problems.sentences()])
    if len(boxes) and boxes.max() <= 2:
        return f"The boxes of {usable[0].where} and the rest are fractions, but must be pixels."
    return None
