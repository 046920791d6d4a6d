"""A seeded validation split, for labels that come without one."""

import hashlib
import re

from wheatedge.data.dataset import grouped
from wheatedge.data.listing import Entry, Listing

VALIDATION_SHARE = 0.15
_SHARES_FOR_WHOLE_DOMAINS = (0.08, 0.34)
_ROBOFLOW_COPY = re.compile(r"\.rf\.\w+\.\w+$")


def make_validation_split(listing: Listing, identical: list[list[Entry]], seed: int) -> None:
    """Hold out whole domains where some come near the share; otherwise that share of each.

    The choice follows from the names and the seed, not from the rows' order or the folder's place.
    """
    usable = listing.usable
    train = [entry for entry in usable if entry.split == "train"]
    if not train or any(entry.split == "val" for entry in usable):
        return
    # Copies of a photo, and Roboflow's augmented ones, must fall on the same side.
    twin_name = {entry: min(e.name for e in group) for group in identical for entry in group}
    photos = grouped(train, lambda e: _ROBOFLOW_COPY.sub("", twin_name.get(e, e.name)))
    shuffled = (photos[name] for name in _shuffled(list(photos), seed))
    domains = grouped(shuffled, lambda copies: min(entry.domain for entry in copies))

    if held_out := _whole_domains({name: len(group) for name, group in domains.items()}, seed):
        chosen = [photo for name in held_out for photo in domains[name]]
        how = f"by domain (all of {', '.join(sorted(held_out))})"
    else:
        # Evenly spaced through the domains in turn, so that each gives its share.
        in_turn = [photo for name in sorted(domains) for photo in domains[name]]
        count = min(max(1, round(VALIDATION_SHARE * len(in_turn))), len(in_turn) - 1)
        chosen = [in_turn[int((step + 0.5) * len(in_turn) / count)] for step in range(count)]
        how = "by domain (a share of each)" if len(domains) > 1 else "at random"
    entries = [entry for photo in chosen for entry in photo]
    for entry in entries:
        entry.split = "val"
    listing.split_note = (
        f"The labels have no validation split, so {len(entries):,} of the {len(train):,} training "
        f"images were held out as val {how}, with seed {seed}."
        if entries
        else "The labels have no validation split, and one photo is too few to make one."
    )


def _whole_domains(size_of_domain: dict[str, int], seed: int) -> list[str]:
    named = [name for name in size_of_domain if name]
    if len(named) < 3:  # A model should still see more than one.
        return []
    total, (least, most) = sum(size_of_domain.values()), _SHARES_FOR_WHOLE_DOMAINS
    chosen, share = [], 0.0
    for name in _shuffled(named, seed):
        larger = share + size_of_domain[name] / total
        if larger <= most and (share < least or larger + share < 2 * VALIDATION_SHARE):
            chosen.append(name)
            share = larger
    return chosen if share >= least else []


def _shuffled(names: list[str], seed: int) -> list[str]:
    return sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
