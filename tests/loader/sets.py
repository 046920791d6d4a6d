"""Small data sets on disk, and a loader's output as NumPy."""

import numpy as np
from PIL import Image

from wheatedge.data.dataset import Dataset, Sample


def dataset_of(folder, images, boxes=None, suffix=".png"):
    """Each box's label is its number within its image."""
    samples = []
    for index, image in enumerate(images):
        path = folder / f"{index:03}{suffix}"
        Image.fromarray(image).save(path)
        own = np.array(boxes[index] if boxes else [], np.float32).reshape(-1, 4)
        samples.append(Sample(path, own, np.arange(len(own))))
    return Dataset(tuple(samples), ("head",))


def outputs(batches):
    """(index, image, boxes, labels) for each image."""
    return [
        (
            int(index),
            image.permute(1, 2, 0).cpu().numpy(),
            boxes.cpu().numpy(),
            labels.cpu().numpy(),
        )
        for batch in batches
        for image, boxes, labels, index in zip(*batch, strict=True)
    ]


def assert_same(first, second, grey_levels=0):
    assert len(first) == len(second) > 0
    for one, other in zip(first, second, strict=True):
        assert one[0] == other[0]
        assert np.abs(one[1].astype(int) - other[1]).max() <= grey_levels
        np.testing.assert_array_equal(one[2], other[2])
        np.testing.assert_array_equal(one[3], other[3])
