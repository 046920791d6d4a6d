import numpy as np
import pytest
from PIL import Image

from tests.inference.blobs import draw_blobs


@pytest.fixture
def save_photo(tmp_path):
    """Saves a photo under `photos/` with five blobs to each row, and returns their boxes."""

    def save(name, rows=3, mode="RGB", **options):
        image, boxes = draw_blobs(256, 48 * rows + 8)
        if not rows:  # Soil has clods: one flat colour would be a covered lens.
            image += (
                np.random.default_rng(0)
                .integers(0, 60, (2, 64, 1), np.uint8)
                .repeat(4, 0)
                .repeat(4, 1)
            )
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert(mode).save(path, **options)
        return boxes

    return save
