import shutil
from pathlib import Path

import pytest

from tests.install.commands import PIP, run

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A copy, since building leaves files behind and would pick up stale ones."""
    copy = tmp_path_factory.mktemp("repository")
    for folder in ("wheatedge", "kernels", "export", "bench"):
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *step)
    return copy


@pytest.fixture(scope="session")
def wheel(repository):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", repository / "dist", repository)
    return next((repository / "dist").glob("*.whl"))
