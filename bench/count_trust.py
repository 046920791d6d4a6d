"""How many wrong counts are withheld or marked, and how many good ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from wheatedge.bench.damage import Damage, damaged
from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image
from wheatedge.field.count import count_photos
from wheatedge.field.photos import find_photos
from wheatedge.inference.detector import Detector


@dataclass(frozen=True)
class Outcome:
    labelled: int
    count: int
    """What would be reported if no count were withheld."""
    is_withheld: bool
    is_marked: bool

    @property
    def is_wrong(self) -> bool:
        return abs(self.count - self.labelled) > max(5, 0.25 * self.labelled)

    @property
    def is_right(self) -> bool:
        return abs(self.count - self.labelled) <= 0.1 * self.labelled


def outcomes(detector: Detector, labelled: Mapping[Path, int]) -> list[Outcome]:
    """Of one run of `count` over these photos."""
    photos = find_photos([*labelled]).photos
    heads = {path.resolve(): number for path, number in labelled.items()}
    with TemporaryDirectory() as out:
        rows = count_photos(photos, detector, out)
    return [
        Outcome(
            heads[photo.path.resolve()],
            len(detector(photo.path)) if row["count"] is None else row["count"],
            is_withheld=row["count"] is None,
            is_marked=bool(row["check"]),
        )
        for photo, row in zip(photos, rows, strict=True)
    ]


def heads_in(samples: Sequence[Sample]) -> dict[Path, int]:
    return {sample.path: len(sample.labels) for sample in samples}


def damaged_outcomes(
    detector: Detector, samples: Sequence[Sample], kinds: Mapping[str, Damage], photos: int
) -> Iterator[tuple[str, list[Outcome]]]:
    """For each kind, a run of different photos at evenly spaced strengths."""
    rng = np.random.default_rng(0)
    for name, damage in kinds.items():
        chosen = [samples[index] for index in rng.permutation(len(samples))[:photos]]
        with TemporaryDirectory() as folder:
            labelled = {}
            for number, sample in enumerate(chosen):
                image = damaged(read_image(sample.path), damage, (number + 0.5) / len(chosen))
                Image.fromarray(image).save(path := Path(folder, f"{number}.bmp"))
                labelled[path] = len(sample.labels)
            yield name, outcomes(detector, labelled)


def tally(group: Sequence[Outcome]) -> dict[str, tuple[int, int]]:
    """For all, wrong and right counts: how many are withheld or marked, and how many there are."""
    parts = {
        "all": group,
        "wrong": [outcome for outcome in group if outcome.is_wrong],
        "right": [outcome for outcome in group if outcome.is_right],
    }
    shares = {
        name: (sum(outcome.is_withheld or outcome.is_marked for outcome in part), len(part))
        for name, part in parts.items()
    }
    withheld = sum(outcome.is_withheld for outcome in parts["right"])
    return shares | {"right, withheld": (withheld, len(parts["right"]))}
