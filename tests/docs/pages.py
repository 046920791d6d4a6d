"""The manual's pages, parsed as Markdown."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [*GUIDES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
_NOT_RUN = re.compile(r"<!-- not run: \w.* -->")


class Block(NamedTuple):
    language: str
    text: str
    is_run: bool
    """False under the comment `<!-- not run: REASON -->`."""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [
        Block(token.info, token.content, not _NOT_RUN.match(before.content))
        for before, token in pairwise(_tokens(page))
        if token.type in ("fence", "code_block")
    ]


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [link for token in _inline(page) for link in map(token.attrGet, ("href", "src")) if link]


def anchors(page):
    """As GitHub makes them from the headings."""
    titles = [after.content for tag, after in pairwise(_tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def lines(block):
    return [line for line in block.text.replace("\\\n", " ").splitlines() if line.strip()]


def arguments(line):
    """The words after `wheatedge`, or None if the line runs another program."""
    found = re.match(r"(?:.* -m )?wheatedge (.*)", line)
    return found and shlex.split(found[1], comments=True)
