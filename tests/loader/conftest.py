import numpy as np
import pytest

from tests.augment.planning import random_boxes
from tests.loader.devices import ROUTES
from tests.loader.sets import dataset_of


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """Images of many shapes, some without boxes: more of them than a stream's ring holds."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 90, (101, 2))
    images = [rng.integers(0, 256, (height, width, 3), np.uint8) for width, height in sizes]
    boxes = [random_boxes(rng, index % 7, size) for index, size in enumerate(sizes)]
    return dataset_of(tmp_path_factory.mktemp("mixed"), images, boxes)
