import pytest

from wheatedge.data.synthetic import write_synthetic_dataset


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    return write_synthetic_dataset(tmp_path_factory.mktemp("field") / "data", 13, 5, 2, size=128)
