import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from tests.data import writers
from wheatedge.cli.main import app
from wheatedge.data import download as fetching
from wheatedge.data.download import Archive, download
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError


class Handler(BaseHTTPRequestHandler):
    """Serves `server.body`. Each of `server.faults` is a status, or the bytes to stop after."""

    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        start = int(asked[6:-1]) if asked and server.ranges else 0
        server.starts.append(start)
        fault = server.faults.pop(0) if server.faults else {}
        if "status" in fault or start >= len(server.body):
            return self.send_error(fault.get("status", 416))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        return self.wfile.write(server.body[start:][: fault.get("bytes")])

    def log_message(self, *_):
        pass


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "_PAUSES_SECONDS", (0,))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    writers.gwhd(tmp_path / "gwhd_2021")
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*.*")}
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.starts, server.ranges = zipped(files), [], [], True
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def archive_of(server):
    url = f"http://127.0.0.1:{server.server_port}/gwhd_2021.zip"
    return Archive(url, hashlib.md5(server.body).hexdigest())


def test_the_command_leaves_a_data_set_and_nothing_else(server, tmp_path):
    out, archive = tmp_path / "out", archive_of(server)
    options = ["--out", str(out), "--url", archive.url, "--md5", archive.md5]
    result = CliRunner().invoke(app, ["download", "gwhd2021", *options], catch_exceptions=False)
    assert "CC BY 4.0" in result.stdout
    assert len(load_dataset(out)) == 4
    names = sorted(path.name for path in out.iterdir())
    assert names == ["competition_train.csv", "competition_val.csv", "images"]
    with pytest.raises(WheatedgeError, match="already holds files"):
        download(archive, out)
    assert server.starts == [0]


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 999, 1998]), (False, [0, 0, 0])])
def test_a_dropped_connection_is_picked_up(server, tmp_path, ranges, starts):
    server.ranges, server.faults = ranges, [{"bytes": 999}, {"bytes": 999 if ranges else 2000}]
    download(archive_of(server), tmp_path / "out")
    assert server.starts == starts
    assert len(load_dataset(tmp_path / "out")) == 4


def test_a_second_run_resumes(server, tmp_path):
    server.faults = [{"bytes": 999}, {"status": 503}]
    with pytest.raises(WheatedgeError, match="again to resume"):
        download(archive_of(server), tmp_path / "out")
    download(archive_of(server), tmp_path / "out")
    assert server.starts == [0, 999, 999]


def test_an_interruption_after_the_last_byte_resumes(server, tmp_path):
    def interrupt(stage, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download(archive_of(server), tmp_path / "out", interrupt)
    download(archive_of(server), tmp_path / "out")
    assert server.starts == [0, len(server.body)]
    assert len(load_dataset(tmp_path / "out")) == 4


def test_a_wrong_checksum_unpacks_nothing_and_starts_afresh(server, tmp_path):
    archive, sound = archive_of(server), server.body
    server.body = sound[::-1]
    with pytest.raises(WheatedgeError, match="checksum"):
        download(archive, tmp_path / "out")
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    server.body = sound
    download(archive, tmp_path / "out")
    assert server.starts == [0, 0]


def test_a_missing_archive_is_asked_for_once(server, tmp_path):
    server.faults = [{"status": 404}]
    with pytest.raises(WheatedgeError, match="404"):
        download(archive_of(server), tmp_path / "out")
    assert server.starts == [0]


@pytest.mark.parametrize("name", ["../../../escaped", "{}/escaped"])
def test_nothing_is_unpacked_outside_the_folder(server, tmp_path, name):
    server.body = zipped({"fine.txt": b"", name.format(tmp_path): b""})
    with pytest.raises(WheatedgeError, match="outside its folder"):
        download(archive_of(server), tmp_path / "out")
    assert not [*tmp_path.rglob("escaped"), *tmp_path.rglob("fine.txt")]
