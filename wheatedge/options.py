"""Frozen dataclasses of options that users change by name, with their limits checked."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import field, fields, replace
from difflib import get_close_matches
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

from wheatedge.errors import WheatedgeError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TOML_CHARACTERS, _TOML_DEPTH, _TOML_WORD = 100_000, 100, 200

_Self = TypeVar("_Self", bound="Options")


def within(default: Any, low: float = 0, high: float = 1) -> Any:
    """A number, or an ascending pair if the default is one. A default of None stays allowed."""
    return field(default=default, metadata={"limits": (low, high), "kind": Real})


def whole(default: int | None, low: int, high: int) -> Any:
    return field(default=default, metadata={"limits": (low, high), "kind": Integral})


def one_of(default: Any, choices: tuple[Any, ...]) -> Any:
    return field(default=default, metadata={"choices": choices})


class Options:
    __dataclass_fields__: Any

    def __post_init__(self) -> None:
        for spec in fields(self):  # type: ignore[arg-type]
            value = getattr(self, spec.name)
            if not spec.metadata or value is spec.default:
                continue
            if choices := spec.metadata.get("choices"):
                valid, wanted = value in choices, f"one of {', '.join(map(str, choices))}"
            else:
                (low, high), kind = spec.metadata["limits"], spec.metadata["kind"]
                if isinstance(spec.default, tuple):
                    pair = isinstance(value, tuple | list) and len(value) == 2
                    valid = pair and _ascending(Real, low, *value, high)
                    wanted = "two ascending numbers"
                else:
                    valid = _ascending(kind, low, value, high)
                    wanted = "a whole number" if kind is Integral else "a number"
                wanted += f" from {low:g} to {high:g}"
            if not valid:
                raise WheatedgeError(f"{spec.name} must be {wanted}, not {value!r}.")
            if isinstance(value, list):
                object.__setattr__(self, spec.name, tuple(value))

    def changed(self: _Self, **changes: Any) -> _Self:
        """A copy with some fields replaced."""
        names = list(self.__dataclass_fields__)
        for name in changes:
            if name not in names:
                near = ", ".join(get_close_matches(name, names) or names)
                raise WheatedgeError(f"There is no field {name!r}; try: {near}.")
        return replace(self, **changes)  # type: ignore[type-var]


def _ascending(kind: type, *values: Any) -> bool:
    numbers = all(isinstance(value, kind) for value in values)
    return numbers and all(a <= b for a, b in pairwise(values))


def read_toml(path: Path) -> dict[str, Any]:
    """ValueError gives the cause if the file is not TOML, or is past a limit."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _parse_toml(file.read(_TOML_CHARACTERS + 1))
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text; save the file as UTF-8") from error


def _parse_toml(text: str) -> dict[str, Any]:
    if len(text) > _TOML_CHARACTERS:
        raise ValueError(f"it is past the limit of {_TOML_CHARACTERS:,} characters")
    if max(map(len, re.split(r"\W", text))) > _TOML_WORD:
        raise ValueError(f"it has a number or a word of over {_TOML_WORD} characters")
    # The parser's memory grows with the square of a dotted key's length.
    if any(line.count(".") > _TOML_DEPTH for line in text.split("\n")):
        raise ValueError(f"it is nested too deeply: a line has over {_TOML_DEPTH} dots")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def parse_override(text: str) -> tuple[str, Any]:
    """`field=value` from the command line."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise WheatedgeError(f"Write a change as field=value, not {text!r}.")
    try:
        parts = _parse_toml(f"parts = [{value.lower().strip('[]()')}]")["parts"]
    except ValueError:
        return name, value  # A bare word, such as a mask colour.
    return name, parts[0] if len(parts) == 1 else parts


def as_changes(changes: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    """A mapping, or the command line's `field=value` texts."""
    return dict(changes if isinstance(changes, Mapping) else map(parse_override, changes))
