"""The preview command."""

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from wheatedge import WheatedgeError
from wheatedge.cli.main import app
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.drawing import MAGENTA


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return write_synthetic_dataset(tmp_path_factory.mktemp("field"), 2, 1, 1, size=256)


def test_preview_saves_a_sheet_with_boxes_and_overwrites_nothing(field, tmp_path):
    out = tmp_path / "sheet.png"
    command = ["preview", str(field), "--out", str(out), "--size", "100", "--count", "5"]
    assert CliRunner().invoke(app, [*command, "--augment", "p_mosaic=0"]).exit_code == 0
    sheet = np.array(Image.open(out))
    assert sheet.shape == (204, 308, 3) and (sheet[104:, 208:] == 255).all()
    assert (sheet[104:, 104:204] == MAGENTA).all(axis=2).any()
    assert isinstance(CliRunner().invoke(app, command).exception, WheatedgeError)
    np.testing.assert_array_equal(Image.open(out), sheet)
