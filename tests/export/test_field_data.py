import numpy as np
import pytest
from PIL import Image

from tests.data import writers
from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge.errors import WheatedgeError
from wheatedge.export.accuracy import check_accuracy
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


@pytest.mark.parametrize("diameter", [8, 24, 80])
def test_int8_is_calibrated_on_heads_of_the_size_that_counting_shows(diameter, tmp_path):
    Image.fromarray(draw_blobs(640, 640, diameter)[0]).save(tmp_path / "a.png")
    (window,) = FieldData([tmp_path / "a.png"], None).windows(runtime := BlobRuntime(), 1)
    boxes, scores, _ = runtime.run(window).of(0)
    sides = (boxes[:, 2:] - boxes[:, :2])[scores > 0]
    assert np.median(sides) == pytest.approx(runtime.info.object_size, rel=0.4)


class Fainter(BlobRuntime):
    def run(self, images):
        outputs = super().run(images)
        return outputs._replace(scores=outputs.scores / 2)


def test_an_export_with_other_scores_gets_the_threshold_that_counts_as_before(tmp_path):
    Image.fromarray(draw_blobs(256, 256)[0]).save(tmp_path / "a.png")
    data = FieldData([tmp_path / "a.png"], None)
    assert check_accuracy(BlobRuntime(), BlobRuntime(), data, 0.01, print) == 0.5
    assert check_accuracy(BlobRuntime(), Fainter(), data, 0.01, print) < 0.45
