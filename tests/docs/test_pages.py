"""What every page names must exist: links, commands, options and Python imports."""

import ast
import re
from contextlib import suppress

import pytest
import typer

from tests.docs.pages import (
    PAGES,
    ROOT,
    anchors,
    arguments,
    blocks,
    code_spans,
    lines,
    links,
    name_of,
)
from wheatedge.cli.main import app

COMMAND = typer.main.get_command(app)
every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def parse(words):
    """Read the words as the command line does, and run nothing."""
    command = COMMAND
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    with suppress(typer.Exit):  # How --help and --list end.
        command.make_context("wheatedge", list(words))
        assert not hasattr(command, "commands"), f"{words} names no command"


def options(command=COMMAND):
    own = {name for each in command.params for name in each.opts + each.secondary_opts}
    return own.union({"--help"}, *map(options, getattr(command, "commands", {}).values()))


def options_in(text):
    return set(re.findall(r"--[\w-]+", text))


@every_page
def test_links_and_anchors_resolve(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            linked = page.parent / path if path else page
            assert linked.exists(), link
            assert not anchor or anchor in anchors(linked), link


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


@every_page
def test_command_lines_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "yolo11n.pt").touch()  # The parser itself looks for a peer's weights.
    for block in blocks(page):
        for words in filter(None, map(arguments, lines(block))):
            parse(words)
    # In a sentence, a command may lack its arguments.
    known = options()
    for span in code_spans(page):
        if span.startswith(("wheatedge ", "--")):
            assert options_in(span) <= known, span
        if span.startswith("wheatedge "):
            assert span.split()[1] in {*COMMAND.commands, *known}, span


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("wheatedge count photos/", "out"),
        ("wheatedge count photos/ --out results --colour red", "--colour"),
        ("torchrun -m wheatedge train data/ --epochs many", "integer"),
        ("wheatedge bench speed", "names no command"),
    ],
)
def test_a_wrong_command_line_is_noticed(line, complaint):
    with pytest.raises(Exception, match=complaint):
        parse(arguments(line))


@every_page
def test_python_examples_import_real_names(page):
    for block in blocks(page):
        for statement in ast.parse(block.text).body if block.language == "python" else ():
            if isinstance(statement, ast.ImportFrom) and statement.module.endswith(".dali"):
                pytest.importorskip("nvidia.dali")
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(ast.unparse(statement), {})
