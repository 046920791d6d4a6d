"""Videos in `count`, encoded by FFmpeg as cameras encode them."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.video.filming import HEIGHT, WIDTH, Field, blob_detector, encode, ffmpeg, needs
from wheatedge import WheatedgeError
from wheatedge.field.count import count_photos
from wheatedge.field.options import CountOptions
from wheatedge.field.photos import find_photos
from wheatedge.video.file import VideoFile

pytestmark = needs("ffmpeg")
FIELD = Field()
FRAMES = FIELD.along()
H264 = "-c:v", "libx264", "-preset", "veryfast"


def count(folder, detector=None, overwrite=False, **options):
    photos, detector = find_photos([folder]).photos, detector or blob_detector()
    return count_photos(photos, detector, folder / "out", CountOptions(**options), overwrite)


def test_a_video_among_photos_gives_one_row_and_each_head_in_its_frame(tmp_path):
    encode(tmp_path / "walk.MP4", FRAMES, *H264)
    Image.fromarray(FIELD.frame(100, 500, 90)).save(tmp_path / "still.png")
    still, walk = count(tmp_path, mm_per_pixel=1, labels="yolo")
    assert (walk["image"], walk["count"], walk["check"]) == ("walk.MP4", FIELD.heads, None)
    assert walk["heads_per_m2"] == pytest.approx(FIELD.heads / (0.32 * 1.12), rel=0.02)
    rows = list(csv.DictReader((tmp_path / "out/detections.csv").read_text().splitlines()))
    assert {row["frame"] for row in rows[: still["count"]]} == {""}
    assert [int(row["head"]) for row in rows[still["count"] :]] == [*range(1, FIELD.heads + 1)]
    for row in rows[still["count"] :]:
        x, y = (round((float(row[f"{axis}1"]) + float(row[f"{axis}2"])) / 2) for axis in "xy")
        assert FRAMES[int(row["frame"])][y, x, 0] > 150
    assert "walk.MP4" in (tmp_path / "out/report.html").read_text()
    assert [path.name for path in (tmp_path / "out/labels-yolo/images").iterdir()] == ["still.png"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hevc.mov", ("-c:v", "libx265", "-tag:v", "hvc1", "-pix_fmt", "yuv420p10le")),
        ("variable.mp4", (*H264, "-vf", "setpts=PTS+N*N/20", "-vsync", "vfr")),
        ("variable.mkv", (*H264, "-vf", "setpts=PTS+N*N/20", "-vsync", "vfr")),
        ("broadcast.mts", H264),
        ("100%d é.avi", ("-c:v", "mjpeg", "-q:v", "3", "-pix_fmt", "yuvj420p")),
    ],
)
def test_cameras_formats_give_the_same_count(tmp_path, name, options):
    encode(tmp_path / name, FRAMES, *options)
    [row] = count(tmp_path)
    assert (row["count"], row["check"]) == (FIELD.heads, None)


def test_a_phone_held_upright_gives_upright_frames(tmp_path):
    stored = encode(tmp_path / "stored.mp4", FRAMES[:5], *H264)
    content = bytearray(stored.read_bytes())
    # The track's matrix, as a phone writes it for a quarter turn clockwise.
    start, one = content.index(b"tkhd") + 44, 1 << 16
    content[start : start + 20] = np.array([0, one, 0, -one, 0], ">i4").tobytes()
    stored.write_bytes(content)
    first = next(iter(VideoFile(stored)))
    assert np.abs(first.astype(int) - np.rot90(FRAMES[0], -1)).mean() < 8


def test_a_trimmed_video_is_not_taken_for_a_damaged_one(tmp_path):
    whole = encode(tmp_path / ".whole.mp4", FRAMES, *H264)
    ffmpeg("-ss", 1, "-i", whole, "-c", "copy", tmp_path / "trimmed.mp4")
    assert count(tmp_path)[0]["check"] is None


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", ("-movflags", "faststart")), ("a.mkv", ())]
)
def test_a_file_cut_short_is_counted_as_far_as_it_goes_and_marked(tmp_path, name, options):
    path = encode(tmp_path / name, FRAMES, *H264, *options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    [row] = count(tmp_path)
    assert 0 < row["count"] < FIELD.heads
    assert row["check"].startswith("cut short or damaged")


def test_an_unreadable_video_fails_alone_and_the_others_resume(tmp_path, capfd):
    good = encode(tmp_path / "good.mp4", FRAMES, *H264)
    (tmp_path / "no-index.mp4").write_bytes(good.read_bytes()[:9000])
    (tmp_path / "empty.mov").touch()
    first = count(tmp_path)
    assert first.counts == {"good.mp4": FIELD.heads}
    assert all("not a video that can be read" in reason for reason in first.failures.values())
    assert capfd.readouterr().err == ""
    table, detector = (tmp_path / "out/detections.csv").read_text(), blob_detector()
    assert (count(tmp_path, detector).resumed, detector.runtime.inputs) == (1, [])
    assert (tmp_path / "out/detections.csv").read_text() == table


def test_a_black_video_gets_no_count(tmp_path):
    encode(tmp_path / "cap.mp4", [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * 20, *H264)
    result = count(tmp_path, annotate=True, mm_per_pixel=1)
    assert (list(result.withheld), result.failures) == (["cap.mp4"], {})


def test_a_live_photos_clip_is_left_out_and_a_longer_video_of_that_name_is_not(tmp_path):
    for stem, frames in (("IMG_1", FRAMES), ("plot", FRAMES * 3)):
        Image.fromarray(FRAMES[0]).save(tmp_path / f"{stem}.JPG")
        encode(tmp_path / f"{stem}.MOV", frames, *H264)
    shutil.copy(tmp_path / "IMG_1.MOV", tmp_path / "IMG_2.MOV")
    photos, [note] = find_photos([tmp_path])
    assert [photo.name for photo in photos] == ["IMG_1.JPG", "IMG_2.MOV", "plot.JPG", "plot.MOV"]
    assert "Live Photos' clips: 1" in note


def test_the_annotated_video_boxes_heads_in_every_frame_and_goes_with_its_run(tmp_path):
    encode(tmp_path / "walk.mov", FRAMES, *H264)
    count(tmp_path, annotate=True)
    drawn = list(VideoFile(tmp_path / "out/annotated/walk.mp4"))
    assert len(drawn) == len(FRAMES)
    for frame, plain in zip(drawn, FRAMES, strict=True):
        is_outline = frame[..., 2].astype(int) - frame[..., 1] > 25
        rows = np.flatnonzero((plain[60:-20, :, 0] > 150).any(axis=1)) + 60
        assert is_outline[rows].any(axis=1).mean() > 0.8
    assert len(count(tmp_path, overwrite=True)) == 1
    assert not list((tmp_path / "out/annotated").glob("*.mp4"))


def test_labels_are_refused_for_videos_alone(tmp_path):
    encode(tmp_path / "walk.mp4", FRAMES[:3], *H264)
    with pytest.raises(WheatedgeError, match="--labels needs photos"):
        count(tmp_path, labels="coco")
