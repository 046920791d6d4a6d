"""An unfinished count meets a command with other settings."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from tests.field.counting import count
from tests.inference.blobs import BlobRuntime
from wheatedge import Detector, WheatedgeError
from wheatedge.field.count import count_photos
from wheatedge.field.journal import JOURNAL_NAME
from wheatedge.field.options import CountOptions
from wheatedge.field.photos import find_photos


@pytest.fixture
def photos(tmp_path, save_photo):
    for name in "abc":
        save_photo(f"{name}.png")
    return find_photos([tmp_path / "photos"]).photos


def begin(folder, **settings):
    with pytest.raises(KeyboardInterrupt):
        count(folder, stop_at=2, **settings)


def store_settings(folder, text):
    with closing(sqlite3.connect(folder / "out" / JOURNAL_NAME)) as journal, journal:
        journal.execute("UPDATE run SET settings = ?", (text,))


def test_the_message_names_each_option_that_differs(tmp_path, photos):
    begun = {"detector": Detector(BlobRuntime(), threshold=0), "annotate": True, "photo_area": 2}
    begin(tmp_path, **begun)
    with pytest.raises(WheatedgeError, match="with --threshold 0 and --annotate and no --labels"):
        count(tmp_path, photo_area=2.0, labels="coco")
    assert count(tmp_path, **begun).resumed == 2


def test_a_new_option_does_not_orphan_a_journal(tmp_path, photos):
    @dataclass(frozen=True)
    class Later(CountOptions):
        rows: int | None = None

    begin(tmp_path)
    assert count_photos(photos, Detector(BlobRuntime()), tmp_path / "out", Later()).resumed == 2


def test_each_overwritten_journal_can_still_be_finished(tmp_path, photos, caplog):
    for area in (1, 2):
        begin(tmp_path, photo_area=area, overwrite=True)
    assert count(tmp_path, overwrite=True).resumed == 0
    for area in (1, 2):
        kept, options = tmp_path / f"out/unfinished-old-{area}", CountOptions(photo_area=area)
        assert f"kept in {kept}." in caplog.text
        assert count_photos(photos, Detector(BlobRuntime()), kept, options).resumed == 2


def test_numpys_numbers_are_numbers_in_either_form(tmp_path, photos):
    detector = Detector(BlobRuntime(), threshold=np.float32(0.25))
    begin(tmp_path, detector=detector)
    store_settings(tmp_path, "(None, ModelInfo(), np.float32(0.25), None, CountOptions())")
    assert count(tmp_path, detector=detector).resumed == 2


def test_a_journal_with_damaged_settings_is_reported_and_kept(tmp_path, photos):
    begin(tmp_path)
    store_settings(tmp_path, "('4f")
    with pytest.raises(WheatedgeError, match="settings are unreadable"):
        count(tmp_path, overwrite=True)
    assert (tmp_path / "out" / JOURNAL_NAME).exists()
