import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image

import wheatedge
from tests.loader.sets import assert_same, outputs
from tests.metrics.cases import truth
from wheatedge.training.loop.learner import _Epochs
from wheatedge.training.loop.schedule import RunState, advance_by_clock, rate_factor
from wheatedge.training.settings.data_scale import describe
from wheatedge.training.settings.fields import Settings, with_length
from wheatedge.training.settings.run import Stored, resolve_run
from wheatedge.training.settings.start import Start, TunedModel

FRESH = Start.named("wh-detr-n")


@pytest.mark.parametrize("pause", [0, 7])
def test_progress_by_the_clock_ends_at_the_reserve_whatever_happens_between(pause):
    now, progress = 5.0, 0.0
    while progress < 1:
        passed = 0.25 + pause * (now == 20)
        now, before = now + passed, progress
        progress = advance_by_clock(progress, passed, now, minutes=1, reserve=4)
        assert before < progress <= 1
    assert now == 56


@pytest.mark.parametrize("schedule", ["trapezoid", "cosine"])
def test_the_rate_warms_up_and_comes_down_to_zero(schedule):
    states = [RunState(batches=step, progress=step / 200) for step in range(201)]
    rates = [rate_factor(Settings(schedule=schedule), state) for state in states]
    assert 0 < rates[0] < 0.1
    assert max(rates) == pytest.approx(1, abs=0.01)
    assert rates[-1] == pytest.approx(0)


def test_a_plateau_cuts_the_rate_after_five_patient_validations():
    state, rates = RunState(), []
    for _ in range(8):
        state.record_validation(0.5)
        rates.append(rate_factor(Settings(schedule="plateau"), state))
    assert rates == [1] * 6 + [0.1] * 2


def test_a_short_run_validates_on_a_part_of_a_large_split(field):
    data = wheatedge.load_dataset(field)
    data = replace(data, samples=data.split("train").samples + data.split("val").samples[:1] * 600)

    def validated(stored=None, **length):
        return len(resolve_run(data, "wh-detr-n", stored, device="cpu", **length).validation)

    assert [validated(minutes=0.1), validated(minutes=1), validated(epochs=1)] == [100, 250, 600]
    assert validated(Stored(FRESH, val_images=600), minutes=1) == 600


def test_beginning_an_epoch_early_changes_no_batch_even_if_the_guess_was_wrong(field):
    ahead, plain = (wheatedge.Loader(field, scale=0.5, batch_size=4, device="cpu") for _ in "ab")
    learner = SimpleNamespace(state=RunState(), crop_size=lambda: plain.size)
    epochs = _Epochs(ahead, learner)
    for learner.state.epochs, plain.size in [(0, 32), (1, 32), (2, 48), (7, 48)]:
        plain.seek(learner.state.epochs)
        assert_same(outputs(epochs), outputs(plain))


def test_large_photos_are_not_shrunk_until_their_heads_vanish(field, tmp_path):
    data = wheatedge.load_dataset(field).split("train")
    Image.new("RGB", (4000, 3000)).save(tmp_path / "large.jpg")
    large = replace(data, samples=(replace(data.samples[0], path=tmp_path / "large.jpg"),))
    assert describe(data, FRESH, 256).source_scale == 2
    assert describe(large, FRESH, 256).source_scale == 1


@pytest.mark.parametrize("side", [500, 2600, 4000])
def test_a_tuned_model_keeps_seeing_heads_near_its_own_size(side, tmp_path):
    Image.new("RGB", (side, 300)).save(tmp_path / "large.jpg")
    sample = truth([[0, 0, 100, 100]])
    large = wheatedge.Dataset((replace(sample, path=tmp_path / "large.jpg"),), ("head",))
    fresh = describe(large, FRESH, 768)
    assert fresh.object_size == pytest.approx(100 * 768 / side)
    tuned = replace(FRESH, tuned=TunedModel(768, 50, ["head"], ""))
    assert describe(large, tuned, 768).object_size == 50


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("images", [30, 5000])
def test_the_default_length_suits_small_and_large_sets(images, gpu):
    settings = with_length(Settings(), images, images // 5, gpu)
    assert settings.epochs * images / settings.batch_size >= 2000
    assert math.ceil(settings.epochs / settings.validate_every) >= 3
