"""A count removes or replaces only what it recorded writing."""

import shutil

import pytest

from tests.field.counting import count, rows
from wheatedge.field.outputs import RECORD_NAME


def pictures(folder):
    return {path.name: path.read_bytes() for path in (folder / "out/annotated").glob("*.jpg")}


@pytest.fixture
def annotated(tmp_path, save_photo):
    for name in ("a.png", "b.png"):
        save_photo(name)
    count(tmp_path, annotate=True)
    return tmp_path / "out/annotated"


@pytest.mark.parametrize("annotate", [False, True])
def test_added_and_changed_pictures_stay(tmp_path, annotated, annotate, caplog):
    shutil.copy(annotated / "b.jpg", annotated / "copy.jpg")
    (annotated / "a.jpg").write_bytes(b"with my notes")
    before = pictures(tmp_path)
    for _ in range(2):
        count(tmp_path, overwrite=True, annotate=annotate)
        after = pictures(tmp_path)
        assert (after.pop("a.jpg"), after.pop("copy.jpg")) == (b"with my notes", before["b.jpg"])
        assert set(after) == ({"a-new-1.jpg", "b.jpg"} if annotate else set())
    assert "left as they are: 2" in caplog.text
    assert ("a-new-1.jpg" in caplog.text) == annotate


def test_a_users_file_keeps_the_name_that_a_new_picture_wants(tmp_path, annotated, save_photo):
    (annotated / "c.jpg").write_bytes(b"mine")
    save_photo("c.png", rows=1), save_photo("c-new-1.png", rows=2)
    count(tmp_path, overwrite=True, annotate=True)
    after = pictures(tmp_path)
    assert (after["c.jpg"], len(after), len(set(after.values()))) == (b"mine", 5, 4)


@pytest.mark.parametrize("linked", [False, True])
def test_a_picture_that_was_an_input_is_never_removed(tmp_path, annotated, linked):
    photo = annotated / "a.jpg"
    if linked:
        (photo := tmp_path / "link.jpg").symlink_to(annotated / "a.jpg")
    assert len(count(tmp_path, photo, overwrite=True).counts) == 1
    count(tmp_path, overwrite=True)
    assert set(pictures(tmp_path)) == {"a.jpg"}


def test_our_own_pictures_are_replaced_across_interruptions(tmp_path, annotated, save_photo):
    before = pictures(tmp_path)
    for name in ("a.png", "c.png", "d.png"):
        save_photo(name, rows=1)
    (tmp_path / "photos/b.png").unlink()
    with (tmp_path / "out" / RECORD_NAME).open("a") as record:
        record.write('\n["annotated/cut sho')
    with pytest.raises(KeyboardInterrupt):
        count(tmp_path, overwrite=True, annotate=True, stop_at=2)
    assert count(tmp_path, overwrite=True, annotate=True).resumed == 2
    assert set(pictures(tmp_path)) == {"a.jpg", "c.jpg", "d.jpg"}
    assert pictures(tmp_path)["a.jpg"] != before["a.jpg"]
    count(tmp_path, overwrite=True)
    assert not pictures(tmp_path)


def test_nothing_is_removed_from_a_folder_with_no_record(tmp_path, annotated, save_photo):
    (tmp_path / "out" / RECORD_NAME).unlink()
    before = pictures(tmp_path)
    save_photo("a.png", rows=1)
    count(tmp_path, overwrite=True, annotate=True)
    assert set(pictures(tmp_path)) == {"a.jpg", "a-new-1.jpg", "b.jpg"}
    count(tmp_path, overwrite=True)
    assert pictures(tmp_path) == before


def test_only_a_changed_table_is_set_aside(tmp_path, annotated, caplog):
    (tmp_path / "out/counts.csv").write_text("with my own column")
    count(tmp_path, overwrite=True)
    kept = {path.name: path.read_text() for path in (tmp_path / "out").glob("*-old-*")}
    assert kept == {"counts-old-1.csv": "with my own column"}
    assert "counts-old-1.csv" in caplog.text
    assert [row["count"] for row in rows(tmp_path)] == ["15", "15"]
