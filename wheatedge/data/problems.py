"""The count of everything that reading a data set changed, left out or doubted."""

from collections import Counter, defaultdict

MEANING_OF_KIND = {
    "missing_images": "Images left out because their files were not found",
    "unreadable_images": "Images left out because they cannot be read",
    "size_mismatches": "Images left out because their labels are for another size",
    "resized_images": "Images whose boxes were scaled, as they were resized after labelling",
    "rotated_images": "Images whose boxes were turned, as they were drawn without EXIF rotation",
    "assumed_upright": "EXIF-rotated images whose boxes were taken as drawn on the upright photo",
    "duplicate_images": "Repeated listings of an image with the same boxes, left out",
    "conflicting_labels": "Repeated listings of an image with other boxes, kept as further samples",
    "images_in_two_splits": "Images that are in two splits",
    "assumed_empty": "Images with no label, kept as empty",
    "unlabelled_images": "Images that no label mentions, left out",
    "uncounted_images": "Images whose count is empty, left out",
    "boxes_outside_frame": "Boxes that leave the frame, clipped to it",
    "reversed_boxes": "Boxes with their corners in the wrong order, put right",
    "empty_boxes": "Boxes with no area inside the frame, left out",
    "duplicate_boxes": "Boxes that repeat another exactly, left out",
    "crowd_boxes": "COCO crowd regions, left out",
    "other_shapes": "Points, lines and other shapes that give no box, left out",
    "joined_names": "Class or domain names joined with one that differs only in letter case",
    "not_a_split": "Names that were not taken for a split, so their images are train",
    "not_photos": "Files and folders that are no further photos, passed over",
    "unread_labels": "Label files or folders that were not read",
}


class Problems:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.cases: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, case: str, count: int = 1) -> None:
        """Count `count` things of a kind in `MEANING_OF_KIND`; `case` says where they are."""
        self.counts[kind] += count
        self.cases[kind].append(case.rstrip(".").encode(errors="backslashreplace").decode())

    def sentences(self) -> list[str]:
        """One sentence for each kind found, with its count and first case."""
        return [
            f"{meaning}: {self.counts[kind]:,} (first: {self.cases[kind][0]})."
            for kind, meaning in MEANING_OF_KIND.items()
            if self.counts[kind]
        ]
