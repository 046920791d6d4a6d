"""Images that are listed twice, or that stand in two splits under any name."""

import hashlib
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from wheatedge.data.dataset import grouped
from wheatedge.data.folders import identity_of
from wheatedge.data.listing import Entry, Listing
from wheatedge.data.split_names import SPLITS


def drop_repeated_listings(listing: Listing, identical: list[list[Entry]]) -> None:
    """Two labellings of one image both stay: merged, they would double its heads."""
    file_of = {e: identity_of(e.path) for group in identical for e in group if e.path}
    listings = _groups(listing.entries, lambda e: (e.split, file_of.get(e) or e.path or e.name))
    for first, *repeats in listings:
        for entry in repeats:
            case = f"{entry.name}, in {first.where} and in {entry.where}"
            same_boxes = np.array_equal(entry.boxes_xyxy, first.boxes_xyxy)
            if same_boxes and np.array_equal(entry.labels, first.labels):
                entry.usable = False
                listing.problems.add("duplicate_images", case)
            else:
                listing.problems.add("conflicting_labels", case)


def identical_images(entries: list[Entry]) -> list[list[Entry]]:
    """Groups of entries whose files hold the same bytes. Few files are read, and fewer in full."""
    groups = _groups(entries, lambda entry: entry.header and entry.header.file_bytes)
    for key in (_middle, _digest):
        groups = [part for group in groups for part in _groups(group, key)]
    return groups


def keep_splits_apart(listing: Listing, identical: list[list[Entry]]) -> None:
    """Leave out of training whatever is also scored on, unless nothing would be left."""
    unfound = [entry for entry in listing.entries if entry.path is None]
    groups = [*identical, *_groups(unfound, lambda entry: entry.name)]
    shared = [group for group in groups if len({entry.split for entry in group}) > 1]
    leaks = {entry for group in shared for entry in group if entry.split == "train"}
    others_remain = any(e.split == "train" and e not in leaks for e in listing.usable)
    for group in shared:
        first, *_, last = sorted(group, key=lambda entry: SPLITS.index(entry.split))
        case = f"{first.path or first.name} in {first.split} is {last.path or last.name}"
        case += f" in {last.split}"
        if first.split == "train" and first.usable:
            case += "; left out of train" if others_remain else "; scores will flatter the model"
        listing.problems.add("images_in_two_splits", case)
    for entry in leaks if others_remain else ():
        entry.usable = False


def _groups(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    """Those of two entries or more."""
    return [group for group in grouped(entries, key).values() if len(group) > 1]


def _middle(entry: Entry) -> bytes:
    assert entry.path and entry.header
    with entry.path.open("rb", buffering=0) as file:
        file.seek(entry.header.file_bytes // 2)
        return file.read(256)


def _digest(entry: Entry) -> bytes:
    assert entry.path
    return hashlib.sha256(entry.path.read_bytes()).digest()
