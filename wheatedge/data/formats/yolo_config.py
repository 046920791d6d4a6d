"""Ultralytics' `data.yaml` and Darknet's `obj.data`: the class names, and each split's images."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from wheatedge.data.folders import fold, walk
from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.text import quote, read_lines, read_yaml
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.data.split_names import SPLITS, split_named
from wheatedge.errors import WheatedgeError

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_OTHER_KEYS = ("names", "labels", "map", "minival", "download")
_LONGEST_PATH = 1024


class Config(NamedTuple):
    images: list[tuple[Path, str]]
    """Each with its split. A listed image that was not found is where the list says."""
    class_names: list[str]
    whole_folders: bool = True
    """False if lists pick the images, so that a spare label file does not mean a missing image."""
    key_points: bool = False


def read_config(files: list[Path], found: Collector) -> Config:
    usual = [path for path in files if fold(path.stem) in ("data", "dataset", "obj")]
    file, *others = [path for path in usual if path.suffix != ".data"] or usual or files
    if others:
        raise WheatedgeError(f"Both {file} and {others[0]} describe data: name the one to read.")
    config = read_settings(file)
    bases, locate = [file.parent, found.folder.root], _Locator()
    if root := locate(config.get("path") or ".", bases):
        bases.insert(0, root)

    images: list[tuple[Path, str]] = []
    whole_folders, any_found = True, False
    # CVAT gives each of a project's subsets a key and a list, whatever its name.
    lists = [key for key in config if str(config[key]).endswith(".txt") and key not in _OTHER_KEYS]
    keys = [key for key in config if key in lists or split_named(key)]
    for key in keys:
        split, value = found.split_of_subset(key, keys, file), config[key] or []
        for written in dict.fromkeys(map(str, value if isinstance(value, list) else [value])):
            source = locate(written, bases)
            any_found |= source is not None
            if source is None:
                lost = f"{file}: {key} is {quote(written)}, which was not found"
                found.problems.add("unread_labels", lost)
            elif source.is_dir():
                images += ((p, split) for p in walk(source) if p.suffix.lower() in IMAGE_SUFFIXES)
            else:
                whole_folders, near = False, [source.parent, *bases]
                for line in read_lines(source):
                    listed = locate(line, near) or source.parent / line.replace("\\", "/")
                    images.append((listed, split))
    if not any_found:
        raise WheatedgeError(f"{file} gives no train, val or test folder that can be found.")
    images.sort(key=lambda item: SPLITS.index(item[1]))
    names = config.get("names")
    if isinstance(names, str) and names.endswith((".names", ".txt", ".labels", ".list")):
        config["names"] = read_lines(names_file) if (names_file := locate(names, bases)) else []
    return Config(images, class_names(file, config), whole_folders, "kpt_shape" in config)


def read_settings(file: Path) -> dict[str, Any]:
    if file.suffix.lower() == ".data":
        lines = (line.partition("=") for line in read_lines(file) if line[0] not in "#;")
        return {key.strip().lower(): value.strip() for key, _, value in lines}
    config = read_yaml(file)
    items = config.items() if isinstance(config, dict) else ()
    return {key.lower(): value for key, value in items if value not in ("null", "~")}


class _Locator:
    """Finds paths that may have been written on another machine, or for another working folder."""

    def __init__(self) -> None:
        self._names_in = cache(_list_by_folded_name)

    def __call__(self, written: object, bases: list[Path]) -> Path | None:
        if len(str(written)) > _LONGEST_PATH:
            return None
        path = PurePosixPath(str(written).replace("\\", "/"))
        # Roboflow writes `../train/images` for a folder beside the file: that reading comes first.
        inside = [part for part in path.parts if part != ".."]
        # Leading folders may be dropped, but not the split's: `images` is not `valid/images`.
        last = max((i for i, part in enumerate(inside) if fold(part) in _SPLIT_KEYS), default=None)
        starts = range(1, len(inside) if last is None else last + 1)
        for parts in (inside, path.parts, *(inside[start:] for start in starts)):
            for base in dict.fromkeys(bases):
                if found := self._follow(base, parts):
                    return Path(os.path.normpath(found))
        return None

    def _follow(self, path: Path, parts: Sequence[str]) -> Path | None:
        """Descend as Windows does, in any letter case."""
        if os.path.exists(exact := path.joinpath(*parts)):  # noqa: PTH110  It never raises.
            return exact
        for part in parts:
            if (alike := self._names_in(path).get(fold(part))) is None:
                return None
            path = alike
        return path


def _list_by_folded_name(folder: Path) -> dict[str, Path]:
    return {fold(path.name): path for path in folder.iterdir()} if folder.is_dir() else {}


def class_names(file: Path, config: dict[str, Any]) -> list[str]:
    names = config.get("names") or []
    if isinstance(names, dict):
        try:
            names = [names[str(index)] for index in range(len(names))]
        except KeyError as error:
            fault = f"its names must be numbered from 0 with no gap, not {quote(list(names))}"
            raise WheatedgeError(f"{file}: {fault}.") from error
    return [str(name) for name in names] if isinstance(names, list) else [names]
