"""A study as plain data, read from a TOML file."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheatedge.errors import WheatedgeError
from wheatedge.options import as_changes, read_toml

_ARM_NAME = re.compile(r"[A-Za-z0-9][\w+-]{0,63}")
_NESTED = ("augment", "network")

TrainOptions = dict[str, Any]
"""Keywords of `wheatedge.train`."""


@dataclass(frozen=True)
class Paper:
    figures: str = ""
    """What the arms' `paper` figures measure."""
    protocol: str | None = None
    models: list[str] = field(default_factory=list)
    random_split: float = 0.0
    """The share of all images that it held out, if it ignored the data's own splits."""


@dataclass(frozen=True)
class Study:
    name: str
    arms: dict[str, TrainOptions] = field(default_factory=dict)
    """Each may also hold `paper`: its published figure, or one for each model."""
    about: str = ""
    models: list[str] = field(default_factory=lambda: ["wh-detr-n"])
    """Every arm is trained on each, unless it names a `model` of its own."""
    train: TrainOptions = field(default_factory=dict)
    paper: Paper = field(default_factory=Paper)

    def published(self, arm: str, model: str) -> float | None:
        figure = self.arms[arm].get("paper")
        return figure.get(model) if isinstance(figure, dict) else figure


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_study(name: str | Path) -> Study:
    """The shipped study of this name, or the one in this TOML file."""
    path = Path(name) if Path(name).suffix.lower() == ".toml" else shipped().get(str(name))
    if path is None:
        known = ", ".join(shipped())
        raise WheatedgeError(f"There is no study {name}: give a .toml file or one of {known}.")
    try:
        parts = read_toml(path)
        study = Study(path.stem, paper=Paper(**parts.pop("paper", {})), **parts)
    except (OSError, ValueError, TypeError) as error:
        reason = str(error).rpartition("__init__() got an ")[2]
        raise WheatedgeError(f"The study {path} cannot be read: {reason}.") from error
    if fault := _fault(study):
        raise WheatedgeError(f"In {path}, {fault}.")
    return study


def _fault(study: Study) -> str | None:
    if not isinstance(study.arms, dict) or not study.arms:
        return "there must be an [arms.NAME] table for each arm"
    # Each names a folder, and some disks ignore case.
    names = {name.lower() for name in study.arms if _ARM_NAME.fullmatch(name)}
    if len(names) < len(study.arms):
        return "arms need distinct names made of letters, digits, - and _"
    if not all(isinstance(each, list) for each in (study.models, study.paper.models)):
        return 'models must be a list, such as ["wh-detr-n"]'
    if not isinstance(share := study.paper.random_split, int | float) or not 0 <= share < 1:
        return "random_split must be a share from 0 to 1"
    for name, options in [("train", study.train), *study.arms.items()]:
        if not isinstance(options, dict):
            return f"{name} must be a table of training options"
        if not all(isinstance(options.get(part, {}), dict) for part in _NESTED):
            return (
                f"{name} must write its changes as augment.FIELD = VALUE or network.FIELD = VALUE"
            )
        paper = options.get("paper", 0)
        figures = paper.values() if isinstance(paper, dict) else [paper]
        if not all(isinstance(figure, int | float) for figure in figures):
            return f"the paper figure of {name} must be a number, or one for each model"
    return None


def merged(*layers: TrainOptions) -> TrainOptions:
    """Later layers win, field by field."""
    options: TrainOptions = {}
    for layer in layers:
        nested = {
            part: options.get(part, {}) | as_changes(layer[part])
            for part in _NESTED
            if part in layer
        }
        options |= layer | nested
    return options
