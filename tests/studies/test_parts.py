import numpy as np
import pytest

from tests.metrics.cases import truth
from wheatedge import load_dataset
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.metrics.comparison import Interval
from wheatedge.studies.definition import merged, read_study, shipped
from wheatedge.studies.hidden_heads import cover_heads, overlapping
from wheatedge.studies.report import Report
from wheatedge.studies.summary import ArmResult
from wheatedge.training.settings.run import resolve_run


@pytest.mark.parametrize("name", shipped())
@pytest.mark.parametrize("paper", [False, True])
def test_a_shipped_studys_arms_are_valid_and_all_differ(name, paper, tmp_path):
    data = load_dataset(write_synthetic_dataset(tmp_path / "data", 1, 1, 1, size=128))
    study, runs = read_study(name), []
    for arm in study.arms.values():
        options = merged(study.train, {"protocol": study.paper.protocol} if paper else {}, arm)
        options.pop("paper", None)
        runs.append(
            repr(resolve_run(data, options.pop("model", "wh-detr-n"), **options).decisions())
        )
    assert len(set(runs)) == len(runs) >= 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "arms"),
        ("[arms.a", "cannot be read"),
        ("seads = 3\n[arms.a]", "seads"),
        ('[arms."../up"]', "names"),
        ("[arms.a]\n[arms.A]", "distinct"),
        ('models = "fcos"\n[arms.a]', "list"),
        ("arms.a = 3", "table"),
        ('arms.a.augment = "none"', "augment.FIELD"),
        ('arms.a.paper = "good"', "number"),
    ],
)
def test_a_faulty_study_file_is_explained(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(WheatedgeError, match=message):
        read_study(tmp_path / "mine.toml")


def test_only_boxes_that_share_much_are_overlapping():
    boxes = [[0, 0, 10, 10], [3, 0, 13, 10], [12, 0, 22, 10]]
    assert overlapping(truth(boxes)).tolist() == [True, True, False]


@pytest.mark.parametrize("seed", range(5))
def test_every_other_head_is_crossed_by_background_and_keeps_its_ends(seed):
    boxes = [[x, 40 * row, x + 30, 40 * row + 12] for row in range(5) for x in (0, 170)]
    image = np.zeros((200, 200, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    covered, chosen = cover_heads(image, truth(boxes), seed)
    assert chosen.sum() == 5
    assert not (covered > image).any()
    for (left, top, right, bottom), is_chosen in zip(boxes, chosen, strict=True):
        head = covered[top:bottom, left:right] > 0
        assert head.mean() == pytest.approx(0.7 if is_chosen else 1)
        assert head[:, [0, -1]].all()


def test_the_report_draws_each_difference_with_its_interval(tmp_path, figures):
    scores = {"val": {"ap50": Interval(0.9, 0.01)}}
    rows = [
        ArmResult("wh-detr-n", arm, "random", "2 epochs", [0, 1], scores, gains, 0, None, 1, 1)
        for arm, gains in {"plain": {}, "fpn": {"val": {"ap50": Interval(0.5, 0.25)}}}.items()
    ]
    Report("mine", "", "", "", "a CPU", rows).save(tmp_path)
    panel = figures[0].axes[0]
    ((low, place), (high, _)), *others = panel.collections[0].get_segments()
    assert (panel.get_title(), low, high, others) == ("AP50", 0.25, 0.75, [])
    assert panel.get_yticklabels()[round(place)].get_text() == "wh-detr-n, fpn"
    assert "+0.500 (+0.250 to +0.750) *" in (tmp_path / "study.txt").read_text()
