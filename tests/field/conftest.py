import pytest
from PIL import Image

from tests.inference.blobs import draw_blobs


@pytest.fixture
def save_photo(tmp_path):
    """Saves a photo under `photos/` with five blobs to each row, and returns their boxes."""

    def save(name, rows=3, mode="RGB", **options):
        image, boxes = draw_blobs(256, 48 * rows + 8)
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert(mode).save(path, **options)
        return boxes

    return save
