"""What every model, in every runtime, finds in one image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wheatedge.drawing import draw_boxes
from wheatedge.pixels import AnyImage, as_pixels


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes (n, 4) in the photo's own pixels, with their scores (n,) and class indices (n,)."""

    boxes_xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]
    class_names: tuple[str, ...] = ()

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(
        self, chosen: int | np.integer | Sequence[int] | np.ndarray | slice
    ) -> Detections:
        """Indexed as an array is. An integer gives `Detections` that hold one box."""
        rows: Any = [chosen] if isinstance(chosen, int | np.integer) else chosen
        return Detections(
            self.boxes_xyxy[rows], self.scores[rows], self.labels[rows], self.class_names
        )

    def __iter__(self) -> Iterator[Detections]:
        return (self[index] for index in range(len(self)))

    def above(self, threshold: float) -> Detections:
        """Those that score at least `threshold`."""
        return self[self.scores >= threshold]

    def table(self) -> dict[str, np.ndarray]:
        """The columns x1, y1, x2, y2, score and label (the class's name), ready for pandas."""
        labels = np.array(self.class_names)[self.labels] if self.class_names else self.labels
        corners = dict(zip(("x1", "y1", "x2", "y2"), self.boxes_xyxy.T, strict=True))
        return {**corners, "score": self.scores, "label": labels}

    def draw(self, image: AnyImage) -> Image.Image:
        """An upright copy of the image that these were found in, with the boxes on it."""
        return Image.fromarray(draw_boxes(as_pixels(image).rgb, self.boxes_xyxy))
