"""Lists of images that make a split: Darknet's `valid.txt`, VOC's `ImageSets`, and their like."""

from pathlib import Path

from wheatedge.data.data_folder import DataFolder, image_key
from wheatedge.data.folders import fold
from wheatedge.data.formats.text import read_lines
from wheatedge.data.problems import Problems
from wheatedge.data.split_names import SPLITS, split_named

_OTHER_VOC_TASKS = ("segmentation", "layout", "action")


def read_split_lists(folder: DataFolder, problems: Problems) -> dict[Path | str, str]:
    """Each listed image's split, by its path or, if it was not found, by its `image_key`."""
    lists = {
        file: split
        for file in folder.files(".txt")
        if not folder.has_image(file.stem) and (split := folder.split_of_name(file))
        if fold(file.parent.name) not in _OTHER_VOC_TASKS
    }
    # VOC keeps a family of lists for each class beside the plain ones.
    plain = {file: split for file, split in lists.items() if split_named(file.stem)}
    if set(plain.values()) - {"train"}:
        lists = plain
    split_of: dict[Path | str, str] = {}
    for file in sorted(lists, key=lambda file: SPLITS.index(lists[file])):
        lines = read_lines(file)
        found = [folder.find_image(line, file, lists[file]) for line in lines]
        if lines and folder.images and not any(found):
            problems.add("unread_labels", f"{file} lists no image that was found")
        for line, path in zip(lines, found, strict=True):
            split_of[path or image_key(line)] = lists[file]
    if "train" in lists.values() and split_of and "train" not in split_of.values():
        # As the lists of several folds do, or a valid.txt that is a copy of train.txt.
        problems.add("unread_labels", f"{file} and the other lists hold out every image")
        return {}
    return split_of
