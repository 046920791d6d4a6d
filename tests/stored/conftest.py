"""Files that release 42543a1 wrote; `make.py` says how. Every later version must open them."""

import json
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

from wheatedge.cli.main import main


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The unpacked archive, only to be read."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).with_name("42543a1.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def commands(stored):
    """The command that began each unfinished folder."""
    text = (stored / "commands.json").read_text()
    return json.loads(text.replace("--plot-area", "--photo-area"))  # The changelog's upgrade step.


@pytest.fixture
def run(stored, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the stored files, and returns its exit status and output."""
    shutil.copytree(stored, tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")

    def run(command):
        monkeypatch.setattr("sys.argv", ["wheatedge", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    yield run
    shutil.rmtree(tmp_path / "copy")  # Tens of megabytes, which pytest would keep.
