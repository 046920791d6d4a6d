"""Which names stand for a split. A word such as `test` is not enough: places and trials have it."""

import re
from collections.abc import Iterable

SPLITS = ("train", "val", "test")
"""In this order, so that where an image is in two, the held-out one comes last and wins."""
_SPLIT_WORD = re.compile(r"(train|val|test)(?:ing|id|idation|val)?(?:set)?((?:19|20)\d\d)?")
# What data sets and labelling tools put beside the word.
_PLAIN_WORDS = re.compile(
    r"competition|official|instances|person|keypoints|coco|obj|autosplit|dev\d*"
    r"|(image|img|photo|label|annotation|list|set|split)s?|boxes|data|dataset"
)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=\d)(?=[A-Za-z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+(?:(?:19|20)\d\d(?!\d))?|\d+", spaced)


def split_word(name: str) -> tuple[str, tuple[str, ...]] | None:
    """The last split that a name mentions, and its other words, which its family shares."""
    words = _words(name)
    for index in reversed(range(len(words))):
        if found := _SPLIT_WORD.fullmatch(words[index]):
            others = words[:index] + words[index + 1 :]
            return found[1], tuple("#" if word.isdigit() else word for word in others)
    return None


def split_named(name: str, siblings: Iterable[str] = ()) -> str | None:
    """For a whole name (`Validation`), a data set's own pattern (`instances_val2017`), or one of a
    family (`wheat_val`, with `wheat_train` among its siblings)."""
    if (mentioned := split_word(name)) is None:
        return None
    split, family = mentioned
    if all(map(_PLAIN_WORDS.fullmatch, family)):
        return split
    others = filter(None, map(split_word, siblings))
    return split if any(s != split and words == family for s, words in others) else None
