import pytest

from tests.export.fake_gpu import fake_gpu  # noqa: F401


@pytest.fixture(autouse=True)
def _own_timing_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / "cache/wheatedge"))
