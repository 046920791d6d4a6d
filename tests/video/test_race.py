import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.video.filming import needs
from wheatedge import load_dataset
from wheatedge.bench.video.passes import film
from wheatedge.cli.main import app
from wheatedge.video.file import VideoFile

pytestmark = needs("ffmpeg")


def test_a_pass_shows_the_ground_that_it_says_it_does(real_data, tmp_path):
    made = film(tmp_path / "pass.mp4", load_dataset(real_data / "gwhd").split("val").samples, 1, 2)
    frames = [cv2.resize(f, None, fx=0.25, fy=0.25) for f in VideoFile(made.video)]
    assert len(frames) == made.frames
    scene = cv2.resize(made.scene, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    rows = []
    for frame in frames[::8]:
        likeness = cv2.matchTemplate(scene, frame[70:110, 140:180], cv2.TM_CCOEFF_NORMED)
        x, y = cv2.minMaxLoc(likeness)[3]
        assert made.seen[4 * y + 80, 4 * x + 80]
        rows.append(y)
    assert np.diff(rows).min() < -20 < 20 < np.diff(rows).max()
    assert 0.4 < made.in_view(made.labelled_xyxy) / len(made.labelled_xyxy) < 0.85


def test_the_peer_is_not_charged_for_going_back_or_for_stray_tracks():
    from wheatedge.bench.video.peer import RULES, Tracks, tuned

    # Three heads, one of which is crossed forwards, backwards and forwards again, and a stray.
    tracks = Tracks(np.array([20] * 5 + [2]), np.full(6, 0.6), np.array([1, 1, 1, -1, 1, 1]))
    counts = [tuned(rule, [tracks], [3])(tracks) for rule in RULES.values()]
    assert counts == [5, 3]


@pytest.mark.slow
def test_the_race_runs_with_the_real_tracker(real_data, tmp_path):
    pytest.importorskip("ultralytics")
    from wheatedge.bench.detectors.yolo import load_yolo

    load_yolo("yolo26n.yaml").save(weights := tmp_path / "random.pt")
    words = f"bench video bundled {real_data}/gwhd --passes 1 --stride 9 --json --peer-weights"
    result = CliRunner().invoke(app, [*words.split(), str(weights)], catch_exceptions=False)
    _, still, ours, _, *peers = json.loads(result.stdout)["results"]
    assert ours["counts"] == pytest.approx(still["counts"], rel=0.12)
    assert [peer["frames_per_second"] > 0 for peer in peers] == [True, True]
