"""YOLO's `data.yaml`: the class names, and each split's images."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from wheatedge.data.folders import fold, split_named, walk
from wheatedge.data.formats.text import bad_line, quote, read_text
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError

_CLASSES_KEY = re.compile(rb"""\b(names|nc)["']?\s*:""", re.IGNORECASE)
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")


def holds_config(path: Path) -> bool:
    content = path.read_bytes()
    return bool(_CLASSES_KEY.search(content) and re.search(rb"(?i)\b(train|val|test)", content))


def read_config(
    files: list[Path], problems: Problems
) -> tuple[dict[str, list[Path]], list[str], bool]:
    """Each split's images, the class names, and whether the splits take in whole folders."""
    file, *others = [path for path in files if fold(path.stem) in ("data", "dataset")] or files
    if others:
        raise WheatedgeError(f"Both {file} and {others[0]} describe data: name the one to read.")
    config = _parse(file)
    if "kpt_shape" in config:
        raise WheatedgeError(f"{file} describes key points: export the labels as boxes.")
    bases, locate = [file.parent], _Locator()
    if root := locate(config.get("path") or ".", bases):
        bases.insert(0, root)

    images_of_split: dict[str, list[Path]] = {}
    whole_folders = True
    for key in _SPLIT_KEYS:
        value = config.get(key) or []
        for written in value if isinstance(value, list) else [value]:
            source = locate(written, bases)
            if source is None:
                problems.add("unread_labels", f"{file}: {key} is {written}, which was not found")
                continue
            images = images_of_split.setdefault(split_named(key) or key, [])
            if source.is_dir():
                images += [path for path in walk(source) if path.suffix.lower() in IMAGE_SUFFIXES]
                continue
            whole_folders = False
            for line in filter(None, map(str.strip, read_text(source).splitlines())):
                images.append(locate(line, [source.parent, *bases]) or source.parent / line)
    if not images_of_split:
        raise WheatedgeError(f"{file} gives no train, val or test folder that can be found.")
    return images_of_split, _class_names(file, config), whole_folders


def _parse(file: Path) -> dict[str, Any]:
    try:
        # Every value stays text: a class may well be called `no`, or `01`.
        config = yaml.load(file.read_bytes(), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise bad_line(file, line, f"this is not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise WheatedgeError(f"{file} is not UTF-8 text: save it as UTF-8.") from error
    items = config.items() if isinstance(config, dict) else ()
    return {key.lower(): value for key, value in items if value not in ("null", "~")}


class _Locator:
    """Finds paths that may have been written on another machine, or for another working folder."""

    def __init__(self) -> None:
        self._names_in = cache(_list_by_folded_name)

    def __call__(self, written: object, bases: list[Path]) -> Path | None:
        path = PurePosixPath(str(written).replace("\\", "/"))
        # Roboflow writes `../train/images` for a folder beside the file: that reading comes first.
        inside = [part for part in path.parts if part != ".."]
        # A tail keeps its split's name: a bare `images` is not the lost `valid/images`.
        last = max((i for i, part in enumerate(inside) if fold(part) in _SPLIT_KEYS), default=None)
        starts = range(1, len(inside) if last is None else last + 1)
        for parts in (inside, path.parts, *(inside[start:] for start in starts)):
            for base in bases:
                if found := self._follow(base, parts):
                    return Path(os.path.normpath(found))
        return None

    def _follow(self, path: Path, parts: Sequence[str]) -> Path | None:
        """Descend as Windows does, in any letter case."""
        if (exact := path.joinpath(*parts)).exists():
            return exact
        for part in parts:
            if (alike := self._names_in(path).get(fold(part))) is None:
                return None
            path = alike
        return path


def _list_by_folded_name(folder: Path) -> dict[str, Path]:
    return {fold(path.name): path for path in folder.iterdir()} if folder.is_dir() else {}


def _class_names(file: Path, config: dict[str, Any]) -> list[str]:
    names = config.get("names") or []
    if isinstance(names, dict):
        try:
            names = [names[str(index)] for index in range(len(names))]
        except KeyError as error:
            fault = f"its names must be numbered from 0 with no gap, not {quote(list(names))}"
            raise WheatedgeError(f"{file}: {fault}.") from error
    return [str(name) for name in names] if isinstance(names, list) else [names]
