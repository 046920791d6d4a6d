"""`live`, on real streams that these tests serve on loopback."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from tests.video.filming import Field, blob_detector, encode, needs
from wheatedge import WheatedgeError, count
from wheatedge.field import live
from wheatedge.field.options import CountOptions
from wheatedge.video import camera

FIELD = Field(length=600)
FRAMES = FIELD.walk((100, 60, 0), (100, 540, 0))
PASSWORD = "s3cr3t-w0rd"


@contextmanager
def serving(*connections):
    """Motion JPEG over HTTP, with the next list of frames for each connection."""
    waiting = list(connections)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if waiting else 503)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=next")
            self.end_headers()
            with suppress(ConnectionError):
                for frame in waiting.pop(0) if waiting else ():
                    jpeg = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
                    head = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
                    time.sleep(1 / 40)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/video?key={PASSWORD}"
        server.shutdown()


def run(source, out, until, **options):
    stop, rows = threading.Event(), []

    def show(row):
        rows.append(row)
        # What is shown is already in the files, where a power cut would leave it.
        newest = max(out.iterdir())
        assert len(table(newest / "log.csv")) == len(rows)
        assert len(table(newest / "detections.csv")) == row["count"]
        if until(row) or len(rows) > 60:
            stop.set()

    return rows, live.count_live(source, out, blob_detector(), CountOptions(**options), stop, show)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def written(out):
    return "".join(path.read_text() for path in out.rglob("*.*"))


def test_a_stream_that_breaks_is_joined_again_and_counted_once(tmp_path, monkeypatch):
    tool = tmp_path / "tegrastats"
    tool.write_text("#!/bin/sh\nwhile echo RAM 1/2MB VDD_IN 7500mW/1mW; do sleep 0.1; done\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (out := tmp_path / "out/run-001").mkdir(parents=True)
    (out / "log.csv").write_text("an earlier run")
    still = [FRAMES[0]] * 45
    with serving(still + FRAMES[:20], FRAMES[19:20] * 45 + FRAMES[20:] + FRAMES[-1:] * 9) as source:
        rows, summary = run(
            source,
            out.parent,
            lambda row: row["count"] >= FIELD.heads and row["check"],
            mm_per_pixel=1,
        )
    assert (rows[-1]["count"], rows[-1]["check"]) == (FIELD.heads, "no picture")
    assert rows[-1]["heads_per_m2"] == pytest.approx(FIELD.heads / (0.32 * 0.72), rel=0.04)
    assert rows[1]["watts"] == 7.5
    assert any(row["latency_ms"] for row in rows)
    assert "From frame to saved count" in summary
    assert (out / "log.csv").read_text() == "an earlier run"
    assert PASSWORD not in summary + written(out.parent)


def test_a_slow_reader_gets_the_newest_frames(monkeypatch):
    monkeypatch.setattr(camera, "_SETTLING_SECONDS", 0)
    frames = [np.full((48, 64, 3), 5 * number, np.uint8) for number in range(50)]
    with serving(frames) as source, closing(camera.Camera(source)) as reader:
        assert reader.next_frame(30)
        while not reader.is_silent:
            time.sleep(0.05)
        waiting = [frame.pixels.mean() / 5 for frame in iter(lambda: reader.next_frame(0), None)]
    assert waiting == pytest.approx([47, 48, 49], abs=0.5)
    assert reader.dropped == 46


def test_a_camera_that_never_answers_is_named_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "FIRST_FRAME_SECONDS", 0.3)
    with serving() as source, pytest.raises(WheatedgeError, match=r"http://127.0.0.1:\d+: check"):
        run(source, tmp_path / "out", bool)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:SECRET@cam/a",
        "rtsp://me:SECRET@SECRET@cam/a",
        "rtsp://me:SECRET/SECRET#?@cam/a",
        "rtsp://cam/user=me&password=SECRET",
        "http://cam?password=SECRET@SECRET",
    ],
)
def test_no_part_of_a_password_is_shown(address):
    assert "SECRET" not in camera.without_secrets(address)


@pytest.mark.parametrize("command", [camera.Camera, count])
def test_a_mistyped_or_misplaced_address_is_not_quoted(command):
    with pytest.raises(WheatedgeError, match="use wheatedge") as raised:
        command(f"rtsp:/me:{PASSWORD}@cam")
    assert PASSWORD not in str(raised.value)


def test_an_address_that_the_shell_splits_is_not_quoted(tmp_path):
    words = ["live", "rtsp://me:two", f"{PASSWORD}@127.0.0.1/video", "--out", tmp_path]
    done = subprocess.run([sys.executable, "-m", "wheatedge", *words], capture_output=True)
    assert b"one source" in done.stderr
    assert PASSWORD.encode() not in done.stderr + done.stdout


@needs("gst-launch-1.0")
def test_frames_come_whole_from_gstreamer(monkeypatch):
    """Only a Jetson has NVIDIA's two elements, so a test pattern takes their place."""
    source = "videotestsrc pattern=red name=s{} ! video/x-raw,width={},height={},format=BGRx"
    monkeypatch.setattr(camera, "_CSI", source)
    with closing(camera.Camera("csi:1")) as reader:
        for _ in range(3):
            pixels = reader.next_frame(30).pixels
            assert pixels.shape == (1080, 1920, 3)
            assert (pixels == (255, 0, 0)).all()


@contextmanager
def running(*command, **options):
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def rtsp_camera(folder, video, port):
    user = {
        "user": "me",
        "pass": PASSWORD,
        "permissions": [{"action": "read"}, {"action": "publish"}],
    }
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [user],
        "paths": {"cam": {}},
    }
    (folder / "server.yml").write_text(json.dumps(settings))
    address = f"rtsp://me:{PASSWORD}@127.0.0.1:{port}/cam"
    with running("mediamtx", folder / "server.yml", stdout=subprocess.PIPE, text=True) as server:
        assert any("listener opened" in line for line in server.stdout)
        publish = (
            f"-v quiet -re -stream_loop -1 -i {video.name} -c copy -rtsp_transport tcp -f rtsp"
        )
        with running("ffmpeg", *publish.split(), address, cwd=video.parent):
            yield address


@pytest.fixture
def to_and_fro(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    video = encode(tmp_path / "walk.mp4", FRAMES + FRAMES[::-1], "-g", 10, "-bf", 0)
    return tmp_path, video, port


@needs("ffmpeg", "mediamtx")
def test_an_rtsp_camera_is_counted(to_and_fro, tmp_path):
    seconds = iter(range(99))
    with rtsp_camera(*to_and_fro) as address:
        rows, _ = run(address, tmp_path / "out", lambda _: next(seconds) >= 3)
    assert (rows[-1]["count"], rows[-1]["check"]) == (FIELD.heads, None)


@pytest.mark.slow
@needs("ffmpeg", "mediamtx")
def test_the_command_outlives_its_server_and_ends_cleanly_on_a_signal(to_and_fro, tmp_path):
    address = f"rtsp://me:{PASSWORD}@127.0.0.1:{to_and_fro[2]}/cam"
    command = (
        sys.executable,
        "-m",
        "wheatedge",
        "live",
        address,
        "--scale",
        1,
        "--out",
        tmp_path / "out",
    )
    lines = []

    def read_until(wanted):
        assert any(lines.append(line) or wanted(line) for line in process.stdout), lines

    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for _ in range(2):
            with rtsp_camera(*to_and_fro):
                read_until(lambda line: "frames/s" in line and "no picture" not in line)
            read_until(lambda line: "no picture" in line)
        process.send_signal(signal.SIGTERM)
        read_until(lambda line: "run-001" in line)
        assert process.wait() == 0
    assert PASSWORD not in "".join(lines) + written(tmp_path / "out")
