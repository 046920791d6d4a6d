"""Class and domain names that were typed in more than one way."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from wheatedge.data.folders import fold
from wheatedge.data.listing import Listing
from wheatedge.data.problems import Problems


def join_spellings(listing: Listing) -> None:
    """`Wheat` and `wheat ` are one class: as two, each would be scored as the other's mistake."""
    domain_of = _usual_spellings((entry.domain for entry in listing.entries), listing.problems)
    class_of = _usual_spellings(listing.class_names, listing.problems)
    names = tuple(dict.fromkeys(class_of.values()))
    new_labels = np.array([names.index(class_of[name]) for name in listing.class_names])
    for entry in listing.entries:
        entry.domain = domain_of[entry.domain]
        if len(names) < len(new_labels):
            entry.labels = entry.listed_labels = new_labels[entry.labels]
    listing.class_names = names


def _usual_spellings(names: Iterable[str], problems: Problems) -> dict[str, str]:
    counts, usual = Counter(names), dict[str, str]()
    for name, _ in counts.most_common():
        first = usual.setdefault(fold(name.strip()), name.strip())
        if first != name.strip():
            problems.add("joined_names", f"{name!r} was read as {first!r}")
    return {name: usual[fold(name.strip())] for name in counts}
