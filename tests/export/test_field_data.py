import pytest

from tests.data import writers
from wheatedge.errors import WheatedgeError
from wheatedge.export.field_data import FieldData


def test_stray_files_among_photos_are_no_labels(tmp_path):
    photo = writers.photo(tmp_path / "a.jpg")
    for name in ("notes.txt", "weather.csv", "flight.json", "a.jpg.aux.xml"):
        writers.write(tmp_path / name, "Windy")
    said = []
    assert FieldData.load(tmp_path, said.append) == FieldData([photo], None)
    assert len(said) == 4


def test_damaged_labels_are_not_taken_for_stray_files(tmp_path):
    writers.photo(tmp_path / "a.jpg")
    writers.write(tmp_path / "labels.csv", "image_name,BoxesString\na.jpg,1 2 3")
    with pytest.raises(WheatedgeError, match="not four numbers"):
        FieldData.load(tmp_path, print)
