"""Where every format's reader puts what it finds: for each image, boxes and their classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.data_folder import DataFolder, image_key
from wheatedge.data.formats.shapes import Shape, whole_objects
from wheatedge.data.formats.split_lists import read_split_lists
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems
from wheatedge.data.split_names import split_named, split_word


class Collector:
    def __init__(self, root: Path) -> None:
        self.problems = Problems()
        self.folder = DataFolder(root, self.problems)
        self.entries: list[Entry] = []
        self._label_of_name: dict[str, int] = defaultdict(count().__next__)
        self._declared: dict[str, None] = {}
        self._note_once = cache(self._note_non_split)

    def declare(self, names: Iterable[str]) -> NDArray[np.int64]:
        """Fix these classes' order, and give their labels. Undeclared ones follow, sorted."""
        names = list(names)
        self._declared.update(dict.fromkeys(names))
        return self.labels(names)

    def labels(self, names: Iterable[str]) -> NDArray[np.int64]:
        return np.fromiter(map(self._label_of_name.__getitem__, names), np.int64)

    def add(
        self,
        name: str,
        file: Path,
        boxes_xyxy: NDArray[np.float32],
        labels: NDArray[np.int64],
        *,
        where: str | None = None,
        split: str | None = None,
        own_file: bool = False,
        **facts: Any,
    ) -> Entry:
        """An image that `file` calls `name`. `facts` are further fields of `Entry`.

        With `own_file`, the file labels this image alone, and is named after it.
        """
        find = self.folder.find_image
        if own_file:
            named = self.folder.split_of_folder(file.parent)
            # The name inside goes stale when files are renamed in pairs, so that is tried second.
            stale = image_key(name.replace("\\", "/").rpartition("/")[2]) != image_key(file.stem)
            path = (find(file.stem, file, named) if stale else None) or find(name, file, named)
            split = self.split_of_image(path or image_key(file.stem), file.parent)
        else:
            split = split or self.folder.split_of(file)
            path = find(name, file, split)
            split = split or self.split_of_image(path or image_key(name), file.parent, file)
        entry = Entry(name, where or str(file), path, boxes_xyxy, labels, split, **facts)
        self.entries.append(entry)
        return entry

    def add_shapes(self, name: str, file: Path, shapes: Sequence[Shape], **details: Any) -> None:
        boxed = [shape for shape in shapes if shape.box]
        if others := len(shapes) - len(boxed):
            self.problems.add("other_shapes", f"{name}, in {file}", others)
        if any(map(attrgetter("is_outline"), boxed)):
            boxed = whole_objects(boxed)
        boxes = boxes_array(list(map(attrgetter("box"), boxed)))
        self.add(name, file, boxes, self.labels(map(attrgetter("name"), boxed)), **details)

    def split_of_image(self, image: Path | str, folder: Path, file: Path | None = None) -> str:
        """By a list such as `val.txt`, or else by its labels' folder, or else train."""
        split = self._listed_splits.get(image) or self.folder.split_of_folder(folder)
        if split is None:
            self._note_once(file or folder)
        return split or "train"

    def split_of_subset(self, subset: str, subsets: Iterable[str], file: Path) -> str:
        """For a name that a labelling tool or a `data.yaml` gives to a part of the data."""
        split = split_named(subset, subsets)
        if split is None and subset != "default":
            self.problems.add("not_a_split", f"{subset}, in {file}")
        return split or "train"

    def listing(self, format_name: str) -> Listing:
        for image in self.folder.unlisted_images(entry.path for entry in self.entries):
            self.problems.add("unlabelled_images", str(image))
        met = list(self._label_of_name)
        names = [*self._declared, *sorted(set(met) - set(self._declared))]
        if names != met:
            new_labels = np.argsort(self.labels(names))
            for entry in self.entries:
                entry.relabel(new_labels)
        return Listing(format_name, self.entries, tuple(names) or (DEFAULT_CLASS,), self.problems)

    @cached_property
    def _listed_splits(self) -> dict[Path | str, str]:
        return read_split_lists(self.folder, self.problems)

    def _note_non_split(self, path: Path) -> None:
        """Report any name in this path, such as `test_plot_1`, that only looks like a split."""
        if len(path.parts) > len(self.folder.root.parts):
            if (split_word(path.name) or ("train",))[0] != "train":
                self.problems.add("not_a_split", str(path))
            self._note_once(path.parent)
