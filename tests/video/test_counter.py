import cv2
import numpy as np
import pytest

from tests.video.filming import HEIGHT, WIDTH, Field, blob_detector, counted, soil
from wheatedge import VideoCounter, WheatedgeError
from wheatedge.video import ground

FIELD = Field()
FORWARD = FIELD.along()
BLACK = np.zeros_like(FORWARD[0])


def test_each_head_is_counted_once_from_a_few_frames_and_boxed_in_its_best():
    detector = blob_detector()
    counter, heads = counted(FORWARD, detector)
    assert [head.number for head in heads] == list(range(1, FIELD.heads + 1))
    assert (counter.count, counter.checks, counter.withheld) == (FIELD.heads, (), None)
    assert len(detector.runtime.inputs) == counter.keyframes <= 10
    assert counter.area_in_frames == pytest.approx((880 + HEIGHT) / HEIGHT, rel=0.02)
    for head in heads:
        left, top, right, bottom = map(round, head.box_xyxy)
        assert head.is_whole
        assert (FORWARD[head.frame][top:bottom, left:right, 0] > 150).mean() > 0.6


def test_stopping_and_going_back_cost_no_pass_and_count_nothing_twice():
    once = counted(FORWARD)[0]
    counter, _ = counted(FORWARD + FORWARD[-1:] * 50 + FORWARD[::-1] + FORWARD)
    assert (counter.count, counter.keyframes, counter.checks) == (FIELD.heads, once.keyframes, ())


def test_a_second_row_that_overlaps_the_first_adds_only_its_own_heads():
    field = Field(width=440, length=700)
    stops = (130, 60, 0), (130, 640, 0), (320, 640, 180), (320, 60, 180)
    assert counted(field.walk(*stops))[0].count == field.heads


@pytest.mark.parametrize("seed", range(5))
def test_any_wandering_that_ends_in_a_whole_pass_finds_every_head_once(seed):
    rng, field = np.random.default_rng(seed), Field(length=600, seed=seed)
    stops = [*rng.uniform((0, 0, -60), (200, 600, 60), (4, 3)), (100, 50, 0), (100, 550, 0)]
    counter, _ = counted(field.walk(*stops, step=rng.uniform(10, 35)))
    assert (counter.count, counter.checks) == (pytest.approx(field.heads, abs=1), ())


def test_heads_that_stand_above_the_soil_are_paired_and_give_the_area():
    counter, _ = counted(FIELD.along(depth=1.2))
    assert counter.count == FIELD.heads
    assert counter.area_in_frames == pytest.approx((880 + HEIGHT) / HEIGHT, rel=0.05)


def test_a_tilted_camera_can_go_on_and_on():
    field = Field(length=3000)
    corners = np.float32([[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]])
    tilt = cv2.getPerspectiveTransform(
        corners + np.float32([[30, 0], [-30, 0], [0, 0], [0, 0]]), corners
    )
    frames = field.walk((100, 60, 0), (100, 2940, 0), step=20)
    counter, _ = counted(cv2.warpPerspective(frame, tilt, (WIDTH, HEIGHT)) for frame in frames)
    assert (counter.count, counter.checks) == (pytest.approx(field.heads, rel=0.03), ())


def test_a_cart_and_a_caption_in_view_do_not_pass_for_standing_still():
    frames = [frame.copy() for frame in FORWARD]
    for frame in frames:
        frame[:, :50] = frame[:, -50:] = (soil(50, HEIGHT, seed=9)[..., 1:2] > 90) * (0, 255, 255)
        frame[:26] = 0
        cv2.putText(frame, "2027-06-01 12:00", (60, 20), 0, 0.6, (0, 255, 255), 2)
    counter, _ = counted(frames)
    assert (counter.count, counter.checks) == (pytest.approx(FIELD.heads, abs=2), ())


def test_sharp_frames_are_chosen():
    frames = [cv2.blur(f, (1, 7)) if index % 4 else f for index, f in enumerate(FORWARD[:61])]
    assert {head.frame % 4 for head in counted(frames)[1]} == {0}


def test_a_moment_of_darkness_is_bridged():
    counter, _ = counted([BLACK] * 3 + FORWARD[:30] + [BLACK] * 6 + FORWARD[36:] + [BLACK] * 3)
    assert (counter.count, counter.checks) == (FIELD.heads, ())


@pytest.mark.parametrize(
    ("frames", "at"),
    [
        (FORWARD[:20] + FORWARD[45:], 20),
        (FORWARD[:20] + [BLACK] * 25 + FORWARD[45:], 20),
        (FORWARD[:45] + [BLACK] * 19, 45),
        ([BLACK] * 19 + FORWARD[19:], 0),
    ],
)
def test_a_lost_track_is_marked(frames, at):
    counter, _ = counted(frames)
    assert counter.checks == (f"track lost (1 time, from frame {at})",)
    assert 0.5 * FIELD.heads < counter.count < FIELD.heads


def test_ground_is_known_again_after_looking_away():
    away = [soil(WIDTH, HEIGHT, seed=5)] * 5
    counter, _ = counted(FORWARD[:30] + away + FORWARD[28:])
    assert counter.count == FIELD.heads
    assert counter.checks == ("track lost (2 times, from frame 30)",)


@pytest.mark.parametrize("frames", [[BLACK] * 5, [Field(seed=s).frame(100, 100) for s in range(5)]])
def test_frames_that_cannot_be_followed_get_no_count(frames):
    assert counted(frames)[0].withheld == "the camera's motion cannot be followed"


def test_bare_soil_is_a_true_zero():
    counter, _ = counted(FIELD.walk((-235, 0, 0), (-235, 500, 0)))
    assert (counter.count, counter.withheld, counter.checks) == (0, None, ())


def test_the_scale_is_searched_for_once():
    detector = blob_detector(scale=None)
    first = blob_detector(scale=None)
    first(FORWARD[0])
    counter, _ = counted(FORWARD, detector)
    assert counter.count == FIELD.heads
    assert len(detector.runtime.inputs) == len(first.runtime.inputs) + counter.keyframes - 1


def test_the_caller_may_use_one_array_for_every_frame_and_flush_at_any_time():
    counter, buffer = VideoCounter(blob_detector()), BLACK.copy()
    for index, frame in enumerate(FORWARD):
        buffer[:] = frame
        counter.add(buffer)
        buffer[:] = 0
        if index % 7 == 6:
            counter.flush()
    counter.flush()
    assert counter.count == FIELD.heads
    with pytest.raises(WheatedgeError, match="same size"):
        counter.add(buffer[1:])


def test_old_ground_is_forgotten_and_its_heads_stay_counted(monkeypatch):
    monkeypatch.setattr(ground, "REMEMBERED", 3)
    counter, _ = counted(FORWARD)
    assert (counter.count, len(counter._ground._keyframes)) == (FIELD.heads, 3)
