"""When `auto` takes DALI, and how it leaves it. On the CPU, the loader is told to prefer it."""

import os
import signal
import threading
from itertools import count

import numpy as np
import pytest

from tests.loader.devices import DEVICES, needs_dali
from tests.loader.fake_dali import fake_dali  # noqa: F401
from tests.loader.sets import assert_same, dataset_of, outputs
from wheatedge import Loader, WheatedgeError

SMALL = {"size": 45, "batch_size": 16}
on_each_device = pytest.mark.parametrize("device", DEVICES)


def preferring_dali(dataset, device="cpu", **options):
    loader = Loader(dataset, **SMALL, device=device, **options)
    if device == "cpu":
        loader._paths._prefers_dali = True
    else:
        pytest.importorskip("cupy")
    return loader


def run_passes(loader, passes=2):
    """The path chosen for each, all of which must give the thin path's pixels."""
    plain, chosen = Loader(loader.dataset, **SMALL, device=loader._backend.device, path="thin"), []
    for _ in range(passes):
        chosen.append(loader.path)
        assert_same(outputs(loader), outputs(plain))
    print(loader, chosen)
    return chosen


@on_each_device
@pytest.mark.usefixtures("fake_dali")
@pytest.mark.parametrize(
    ("cache", "later"), [("auto", "thin"), ("ram", "thin"), ("disk", "thin"), ("stream", "dali")]
)
def test_dali_is_taken_while_there_is_decoding_to_do(mixed, device, cache, later, caplog):
    assert run_passes(preferring_dali(mixed, device, cache=cache)) == ["dali", later]
    assert "DALI" not in caplog.text


@on_each_device
def test_one_pipeline_serves_every_pass_and_the_caller_reads_no_file(mixed, device, fake_dali):  # noqa: F811
    run_passes(preferring_dali(mixed, device, cache="stream", path="dali"), 3)
    assert fake_dali.pipelines == 1
    assert fake_dali.reading_threads and threading.current_thread() not in fake_dali.reading_threads


@on_each_device
@pytest.mark.parametrize("fault", ["channels", "first failure", "late failure"])
@pytest.mark.parametrize("cache", ["auto", "disk"])
def test_a_faulty_dali_is_left_and_spoils_nothing(mixed, device, cache, fault, fake_dali, caplog):  # noqa: F811
    decoded = count()

    def spoil(image):
        if fault != "channels" and next(decoded) == (70 if fault == "late failure" else 0):
            raise RuntimeError("nvJPEG could not start")
        return image[..., ::-1] if fault == "channels" else image

    fake_dali.spoil = spoil
    assert run_passes(preferring_dali(mixed, device, cache=cache)) == ["dali", "thin"]
    (message,) = [text for text in caplog.messages if "without DALI" in text]
    print(message)
    assert ("differs" if fault == "channels" else "nvJPEG could not start") in message


def test_another_decoders_rounding_is_allowed(real_data, fake_dali, caplog):  # noqa: F811
    rng = np.random.default_rng(0)
    fake_dali.spoil = lambda x: (x + rng.integers(-3, 4, x.shape)).clip(0, 255).astype(np.uint8)
    next(iter(preferring_dali(real_data / "gwhd", cache="stream", recipe="wh-detr")))
    assert "DALI" not in caplog.text


@needs_dali
def test_real_dali_passes_the_check_and_is_not_blamed_for_a_damaged_photo(tmp_path, mixed, caplog):
    assert run_passes(preferring_dali(mixed, cache="stream"), 3) == ["dali"] * 3
    dataset = dataset_of(tmp_path, np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), "u1"))
    data = dataset.samples[1].path.read_bytes()
    dataset.samples[1].path.write_bytes(data[:1000] + data[2000:])
    with pytest.raises(WheatedgeError, match=r"001\.png"):
        list(preferring_dali(dataset))
    assert "DALI" not in caplog.text


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("path", ["thin", pytest.param("dali", marks=needs_dali)])
def test_after_a_fork_a_pass_raises_and_a_new_one_works(mixed, path):
    loader = Loader(mixed, **SMALL, device="cpu", path=path)
    batches = iter(loader)
    next(batches)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            next(batches)
        except WheatedgeError as error:
            del batches
            os._exit("fork" not in str(error) or len(list(loader)) != len(loader))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert len(list(batches)) == len(loader) - 1
