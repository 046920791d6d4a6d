"""Text, JSON, YAML and XML files as values, within limits; and the wording for a fault in one."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from wheatedge.errors import WheatedgeError

FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What reading a value of the wrong kind or size raises."""
_YAML_BYTES, _YAML_DEPTH, _YAML_VALUES = 1_000_000, 32, 200_000


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from error
    if "\0" in text:
        raise _not_utf8(path, text.count("\n", 0, text.index("\0")) + 1)
    return text


def read_lines(path: Path) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path).split("\n"))))


def read_json(path: Path, compact: Callable[[dict[str, Any]], object] | None = None) -> Any:
    try:
        return json.loads(path.read_bytes(), object_hook=compact)
    except RecursionError as error:
        raise WheatedgeError(f"{path} is nested too deeply to be labels.") from error
    except ValueError as error:
        read_text(path)  # Which names the encoding, if that is the cause.
        if not isinstance(error, json.JSONDecodeError):
            raise WheatedgeError(f"{path} holds a number with too many digits.") from error
        fault = f"this is not valid JSON ({error.msg}, column {error.colno})"
        raise bad_line(path, error.lineno, fault) from error


def read_yaml(path: Path) -> Any:
    """Every value stays text: a class may well be called `no`, or `01`."""
    if path.stat().st_size > _YAML_BYTES:
        raise WheatedgeError(f"{path} is past the limit of 1 MB for a YAML file.")
    content = path.read_bytes()
    try:
        _check_yaml_limits(path, content)
        return yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, *FAULTS) as error:
        read_text(path)
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        fault = f"this is not valid YAML ({' '.join(str(problem).split())})"
        raise bad_line(path, mark.line + 1 if mark else 1, fault) from error


def _check_yaml_limits(path: Path, content: bytes) -> None:
    """Count the values as if each alias were written out."""
    count, size_of_anchor, opened = 0, dict[str | None, int](), []
    for event in yaml.parse(content, yaml.BaseLoader):
        count += size_of_anchor.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            size_of_anchor[anchor] = count - start
        if len(opened) > _YAML_DEPTH:
            raise WheatedgeError(f"{path} is nested too deeply: the limit is {_YAML_DEPTH} levels.")
        if count > _YAML_VALUES:
            limit = f"the limit of {_YAML_VALUES:,} values"
            raise WheatedgeError(f"{path} is past {limit}, with its aliases written out.")


def read_xml(path: Path) -> ElementTree.Element:
    content = path.read_bytes()
    if b"<!ENTITY" in content.replace(b"\0", b""):  # A few of them can stand for gigabytes.
        raise WheatedgeError(f"{path} defines XML entities, which no labelling tool does.")
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        read_text(path)
        raise bad_line(path, error.position[0], f"this is not valid XML ({error})") from error
    except (ValueError, LookupError) as error:  # It declares an encoding that cannot be read.
        raise _not_utf8(path, 1) from error
    if not root.tag.isalpha() or not root.tag.islower():  # In a namespace, or another letter case.
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn a value that is missing, or of the wrong kind, into an error that says where it is."""
    try:
        yield
    except KeyError as error:
        raise WheatedgeError(f"{where}: {quote(error.args[0])} is missing.") from error
    except FAULTS as error:
        raise WheatedgeError(f"{where}: a value cannot be read ({str(error)[:100]}).") from error


def bad_line(path: Path | str, line: int, fault: str) -> WheatedgeError:
    return WheatedgeError(f"{path}, line {line}: {fault}.")


def _not_utf8(path: Path, line: int) -> WheatedgeError:
    return bad_line(path, line, "this is not UTF-8 text; save the file as UTF-8")


def quote(value: object) -> str:
    """A user's value, short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
