"""Class and domain names that were typed in more than one way."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from wheatedge.data.folders import fold
from wheatedge.data.listing import Listing
from wheatedge.data.problems import Problems

_UNSEEN = re.compile(r"[\0\xad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")


def join_spellings(listing: Listing) -> None:
    """`Wheat` and `wheat ` are one class: as two, each would be scored as the other's mistake."""
    domain_of = _usual_spellings((entry.domain for entry in listing.entries), listing.problems)
    class_of = _usual_spellings(listing.class_names, listing.problems)
    names = tuple(dict.fromkeys(class_of.values()))
    label_of = {name: label for label, name in enumerate(names)}
    new_labels = np.array([label_of[class_of[name]] for name in listing.class_names])
    for entry in listing.entries:
        entry.domain = domain_of[entry.domain]
        if len(names) < len(new_labels):
            entry.relabel(new_labels)
    listing.class_names = names


def _usual_spellings(names: Iterable[str], problems: Problems) -> dict[str, str]:
    counts, usual = Counter(names), dict[str, str]()
    for name, _ in counts.most_common():
        first = usual.setdefault(fold(_tidy(name)), _tidy(name))
        if first != _tidy(name):
            problems.add("joined_names", f"{name!r} was read as {first!r}")
    return {name: usual[fold(_tidy(name))] for name in counts}


def _tidy(name: str) -> str:
    """With plain single spaces, and without the characters that show as nothing."""
    return " ".join(_UNSEEN.sub("", name).split())
