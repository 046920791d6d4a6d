import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _spare_the_users_cache(tmp_path_factory):
    os.environ["WHEATEDGE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("WHEATEDGE_CACHE_GB", None)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `gwhd/` and `formats/`, which are not part of the repository."""
    folder = os.environ.get("WHEATEDGE_TEST_DATA")
    if not folder:
        pytest.skip("real images are absent: set WHEATEDGE_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture
def figures(monkeypatch):
    """Each Matplotlib figure that gets saved, so that a test can read what it shows."""
    from matplotlib.figure import Figure

    saved, save = [], Figure.savefig

    def keep(figure, *arguments, **options):
        save(figure, *arguments, **options)
        saved.append(figure)

    monkeypatch.setattr(Figure, "savefig", keep)
    return saved
