import json

from typer.testing import CliRunner

from tests.data import writers
from wheatedge.cli.main import app


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_totals_are_as_listed_and_problems_are_counted(tmp_path):
    writers.gwhd(tmp_path)
    (tmp_path / "images/b.png").unlink()
    summary = json.loads(inspect(tmp_path, "--json"))
    assert (summary["images"], summary["boxes"]) == (4, 4)
    assert summary["usable"] == {"images": 3, "boxes": 3}
    assert summary["splits"]["train"] == {"images": 3, "boxes": 3, "empty_images": 1}
    assert summary["domains"]["Liège"]["images"] == 4
    assert summary["classes"] == {"wheat_head": {"images": 3, "boxes": 4}}
    assert summary["box_sizes"]["width"]["median"] == 25
    assert summary["image_sizes"] == {"80x40": 3}
    assert list(summary["problems"]) == ["missing_images"]
    assert "line 3" in summary["problems"]["missing_images"]["cases"][0]


def test_labels_alone_can_be_inspected_and_names_stay_text(tmp_path):
    labels = writers.write(tmp_path / "a.csv", "image_name,BoxesString,domain\na,no_box,[/bold]")
    text = inspect(labels)
    assert "[/bold]" in text and "not found: 1" in text


def test_decoding_finds_damage_inside_a_file(tmp_path):
    writers.coco(tmp_path)
    path = tmp_path / "val2017/c.jpg"
    path.write_bytes(path.read_bytes()[:-500] + b"\xff\xd9")
    assert "No problems found" in inspect(tmp_path)
    assert "c.jpg is cut off or damaged" in inspect(tmp_path, "--decode")
