"""Which plots a photo could belong to. The caller takes it only if there is exactly one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from wheatedge.data.folders import fold
from wheatedge.trial.book import Book

_WORD = re.compile(r"(?<![^\W_])plot(?=\d)|[^\W_]+")
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    "|(sep|sept|nov|dec)(ember)?|oct(ober)?)"
)
_NO_PLOTS_NUMBER = re.compile(
    r"(?<![^\W_])("
    r"(img|dsc[fn]?|dji|pxl|vid|mvi|gopr|image|photo|pic|picture|frame|video)([ _-]+\d+)+"
    r"|(rep|block|row|col|column|range|day|week|visit|site|field|trial|exp|cam|camera|year"
    rf"|folder|photos|images|batch|flight|stage|{_MONTH})[ _-]+\d\d?"
    rf"|\d\d?[ ._-]+{_MONTH}(?![a-z])"
    r"|(20\d\d[ ._-]\d\d?[ ._-]\d\d?|20\d{6})((t|[ _-]|\ at\ )\d\d[ .:_-]\d\d[ .:_-]\d\d)?"
    r"|\d\d?[ ._-]\d\d?[ ._-]20\d\d"
    r")(?!\d)|\(\d+\)"
)
"""Cameras' counters, numbered parts of a trial, dates with their times, and copies' numbers."""
_YEAR_OR_DATE = re.compile(r"20\d\d|\d{6,}")
Words = tuple[str, ...]


def plots_of(
    photos: Sequence[str], book: Book
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The plots that each photo fits, and the names in `image` cells that fit no one photo."""
    listed, missing = _by_image_column(photos, book)
    names = _Names(book.plots)
    return {
        # A plot that lists its photos takes no others.
        photo: listed.get(photo) or _unless_listed(names.plots_in(photo), book)
        for photo in photos
    }, missing


def _unless_listed(plots: list[str], book: Book) -> list[str]:
    return [] if len(plots) == 1 and book.images.get(plots[0]) else plots


def _by_image_column(
    photos: Sequence[str], book: Book
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """A cell may give more of the path than a photo's name has, or less, and no suffix."""
    whole, tails = defaultdict(list), defaultdict(list)
    for photo in photos:
        path = PurePosixPath(fold(photo))
        for parts in {path.parts, path.with_suffix("").parts}:
            whole[parts].append(photo)
            for start in range(len(parts)):
                tails[parts[start:]].append(photo)
    plots: dict[str, list[str]] = defaultdict(list)
    missing = defaultdict(list)
    for plot, names in book.images.items():
        for name in names:
            parts = PurePosixPath(fold(name).replace("\\", "/")).parts
            ends = (whole.get(parts[start:]) for start in range(len(parts)))
            found = whole.get(parts) or tails.get(parts) or next(filter(None, ends), [])
            if len(found) != 1:
                missing[plot].append(name)
            elif plot not in plots[found[0]]:
                plots[found[0]].append(plot)
    return plots, missing


class _Names:
    """Finds plots' names in paths, as whole words."""

    def __init__(self, plots: Iterable[str]) -> None:
        self._exact: dict[Words, list[str]] = defaultdict(list)
        self._unpadded: dict[Words, list[str]] = defaultdict(list)
        for plot in plots:
            words = tuple(_WORD.findall(re.sub(r"^(\d+)\.0$", r"\1", fold(plot))))  # pandas' 12.0
            words = words[1:] if words[1:] and words[0] == "plot" else words
            self._exact[words].append(plot)
            self._unpadded[_without_zeros(words)].append(plot)
        self._longest = max(map(len, self._exact))

    def plots_in(self, photo: str) -> list[str]:
        """Names that follow the word `plot` win. Otherwise, any that the path holds are given."""
        prefixed: list[str] | None = None
        others, digits_before = [], 0
        for part in PurePosixPath(fold(photo)).with_suffix("").parts:
            for before, words, is_noise, plots in self._phrases(part):
                is_number = all(map(str.isdigit, words))
                if before == "plot" and (plots or any(map(str.isdigit, words[0]))):
                    prefixed = (prefixed or []) + plots
                elif not is_number:
                    others += plots
                elif not is_noise:
                    # In 101_2, the 2 numbers a photo, even if 101 is not in the field book.
                    if len("".join(words).lstrip("0") or "0") >= digits_before:
                        others += plots
                    if plots or not _YEAR_OR_DATE.fullmatch(words[0]):
                        digits_before = max(digits_before, len("".join(words)) + (not plots))
        return list(dict.fromkeys(others if prefixed is None else prefixed))

    def _phrases(self, part: str) -> Iterator[tuple[str, Words, bool, list[str]]]:
        """Split a folder's or file's name into single words and whole names of plots.

        Each comes with the word before it, whether it is in a date or counter, and its plots.
        """
        noise = {at for found in _NO_PLOTS_NUMBER.finditer(part) for at in range(*found.span())}
        matches = list(_WORD.finditer(part))
        words, start = tuple(match[0] for match in matches), 0
        while start < len(words):
            for end in range(min(len(words), start + max(self._longest, 1)), start, -1):
                run = words[start:end]
                if plots := self._exact.get(run) or self._unpadded.get(_without_zeros(run), []):
                    break
            yield words[start - 1] if start else "", run, matches[start].start() in noise, plots
            start = end


def _without_zeros(words: Words) -> Words:
    """A spreadsheet turns 007 into 7, and a folder keeps its zeros."""
    return tuple(re.sub(r"(?<!\d)0+(?=\d)", "", word) for word in words)
