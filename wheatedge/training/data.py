"""One data set from all that a training is given: labelled, empty and unlabelled photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.folders import photos_under
from wheatedge.data.listing import Entry, Listing, boxes_array
from wheatedge.data.load import check_listing, load_dataset
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import match_classes

Source = str | Path | Dataset
Labeller = Callable[[list[Path], tuple[str, ...]], list[Sample]]
"""Gives boxes to unlabelled photos, in the classes of these names."""
EMPTY_DOMAIN, MODEL_LABELLED_DOMAIN = "(empty photos)", "(model-labelled photos)"
_MOST_SIZE_RATIO = 2
_LABELLED_TO_ONE_UNLABELLED, _MOST_REPEATS = 3, 4


def training_data(
    data: Source | Sequence[Source],
    empty: Sequence[str | Path] = (),
    unlabelled: Sequence[str | Path] = (),
) -> Dataset:
    """Classes are joined by name. If any set has a val split of its own, no other is drawn.

    The `unlabelled` photos have no boxes until `with_model_labels` gives them some.
    """
    sources = [data] if isinstance(data, str | Path | Dataset) else data
    sets = [each if isinstance(each, Dataset) else load_dataset(Path(each)) for each in sources]
    if not sets:
        raise WheatedgeError("Training needs at least one set of labelled images.")
    if len(sets) == 1 and not empty and not unlabelled:
        return sets[0]
    if any(each.has_own_val for each in sets):
        sets = [_without_drawn_val(each) for each in sets]

    class_names, notes = sets[0].class_names, [note for each in sets for note in each.notes]
    samples: list[Sample] = []
    for dataset in sets:
        names = dataset.class_names
        matched = match_classes(names, class_names)
        if None not in matched and not set(names) <= set(class_names):
            notes.append(f"The class {names[0]} is taken to be {class_names[0]}.")
        class_names += tuple(n for n, label in zip(names, matched, strict=True) if label is None)
        labels = np.array(match_classes(names, class_names), np.int64)
        samples += [sample.relabelled(labels) for sample in dataset.samples]
    notes += _size_notes(sets)
    for paths, domain in ((empty, EMPTY_DOMAIN), (unlabelled, MODEL_LABELLED_DOMAIN)):
        if paths:
            known = [sample.path for sample in samples] * (domain == MODEL_LABELLED_DOMAIN)
            photos = photos_under(map(Path, paths), besides=known)
            if not photos.files:
                other = " other than the labelled ones" * bool(known)
                raise WheatedgeError(f"There are no photos in {', '.join(map(str, paths))}{other}.")
            samples += [
                Sample(path, boxes_array(), np.zeros(0, np.int64), domain) for path in photos.files
            ]
            notes += photos.notes()
    return _checked_together(Dataset(tuple(samples), class_names, tuple(notes)))


def with_model_labels(dataset: Dataset, label: Labeller) -> Dataset:
    """A few photos beside a large set would teach little, so they are repeated in each epoch."""
    usable = [sample.path for sample in dataset.samples if sample.domain == MODEL_LABELLED_DOMAIN]
    others = (sample for sample in dataset.samples if sample.domain != MODEL_LABELLED_DOMAIN)
    dataset = replace(dataset, samples=tuple(others))
    if not usable:
        raise WheatedgeError(f"No unlabelled photo can be used. {dataset.notes[-1]}")
    new = replace(dataset, samples=tuple(label(usable, dataset.class_names)))
    wanted = len(dataset.split("train")) / _LABELLED_TO_ONE_UNLABELLED
    repeats = min(max(round(wanted / len(new)), 1), _MOST_REPEATS)
    boxes = sum(len(sample.labels) for sample in new.samples)
    note = f"{len(new):,} unlabelled photos have {boxes:,} model-labelled boxes."
    notes = *dataset.notes, note, *_size_notes([dataset, new])
    return replace(dataset, samples=dataset.samples + repeats * new.samples, notes=notes)


def labelled_part(dataset: Dataset) -> Dataset:
    """Only these are known to show the objects at the data's own scale."""
    others = EMPTY_DOMAIN, MODEL_LABELLED_DOMAIN
    return replace(dataset, samples=tuple(s for s in dataset.samples if s.domain not in others))


def object_size(dataset: Dataset) -> float | None:
    """The median square root of a box's area, in the photos' own pixels."""
    boxes = np.concatenate([sample.boxes_xyxy for sample in dataset.samples])
    return float(np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)))) if len(boxes) else None


def _without_drawn_val(dataset: Dataset) -> Dataset:
    if not dataset.split_note:
        return dataset
    samples = (replace(s, split="train") if s.split == "val" else s for s in dataset.samples)
    notes = (note for note in dataset.notes if note != dataset.split_note)
    return Dataset(tuple(samples), dataset.class_names, tuple(notes))


def _size_notes(sets: list[Dataset]) -> list[str]:
    sizes = sorted(filter(None, map(object_size, sets)))
    if not sizes or sizes[-1] < _MOST_SIZE_RATIO * sizes[0]:
        return []
    return [
        f"Objects are about {sizes[0]:.0f} px in one set and {sizes[-1]:.0f} px in another, and "
        "all are shown at one scale: --recipe field trains for such a range."
    ]


def _checked_together(dataset: Dataset) -> Dataset:
    """Each set was checked alone, but one's val photo may be another's training photo."""
    entries = [
        Entry(str(s.path), str(s.path.parent), s.path, s.boxes_xyxy, s.labels, s.split, s.domain)
        for s in dataset.samples
    ]
    listing = Listing("several", entries, dataset.class_names, Problems())
    for group in check_listing(listing):
        empties = [entry for entry in group if entry.domain == EMPTY_DOMAIN]
        if empties and (labelled := [entry for entry in group if len(entry.labels)]):
            raise WheatedgeError(
                f"{empties[0].name} is given as empty, but {labelled[0].name} is the same photo "
                "and has boxes: --empty is only for photos with nothing to find."
            )
    samples = (s for s, entry in zip(dataset.samples, entries, strict=True) if entry.usable)
    notes = dict.fromkeys([*dataset.notes, *listing.notes])
    return Dataset(tuple(samples), dataset.class_names, tuple(notes))
