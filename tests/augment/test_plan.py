import numpy as np
import pytest
from scipy import stats

from tests.augment.planning import planned, random_boxes
from tests.kernels import reference
from wheatedge.augment.plan import WINDOW, reach
from wheatedge.augment.recipe import RECIPES, Recipe
from wheatedge.kernels.records import ONE

SIDE = 4000
BOXES = np.array(
    [[200, 400, 1400, 1200], [2000, 2000, 3000, 3000], [2100, 2000, 3100, 3000]], np.float32
)


def plan_of(recipe, boxes=BOXES, count=3000, size=SIDE):
    return planned(recipe, [(SIDE, SIDE)] * count, [boxes] * count, size)[0]


def rectangles(plan):
    """Each mask in source pixels, which here are level pixels."""
    return np.column_stack([plan.masks[name] / ONE for name in ("u0", "v0", "u1", "v1")])


def test_bboxcut_has_the_papers_distribution():
    left, top, right, bottom = rectangles(plan_of(Recipe("bboxcut", p_aug=1, p_mask=1))).T
    assert left.min() >= 200 and top.min() >= 400 and right.max() <= 1400 and bottom.max() <= 1200
    width, height = right - left, bottom - top
    draws = width / 360, height / 240, (left - 200) / (1200 - width), (top - 400) / (800 - height)
    assert all(stats.kstest(draw, "uniform").pvalue > 0.001 for draw in draws)
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.06


def test_images_and_boxes_are_chosen_with_the_papers_probabilities():
    apart = np.array([[x, 0, x + 190, 900] for x in range(0, 4000, 200)], np.float32)
    plan = plan_of(RECIPES["bboxcut"], apart)
    counts = plan.tiles["end_mask"] - plan.tiles["first_mask"]
    assert (counts > 0).mean() == pytest.approx(0.3, abs=0.025)
    assert counts[counts > 0].mean() / len(apart) == pytest.approx(0.3, abs=0.015)
    assert (plan.box_counts == len(apart)).all()


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_eligible_boxes_are_masked(seed):
    boxes = random_boxes(np.random.default_rng(seed), 40, (SIDE, SIDE))
    eligible = boxes[reference.eligible(boxes.astype(float))]
    masks = rectangles(
        plan_of(Recipe("bboxcut", p_aug=1, p_mask=1, alpha_w=1, alpha_h=1), boxes, 1)
    )
    assert len(masks) == len(eligible) < len(boxes)
    assert (masks[:, :2] >= eligible[:, :2] - 0.5).all()
    assert (masks[:, 2:] <= eligible[:, 2:] + 0.5).all()


def test_cutout_is_one_black_square_anywhere():
    plan = plan_of(RECIPES["cutout"].changed(p_aug=1))
    masks = rectangles(plan)
    sides = masks[:, 2:] - masks[:, :2]
    assert len(masks) == 3000 and (plan.masks["colour"] == 0).all()
    assert sides.max() == np.median(sides) == SIDE / 8 and sides.min() < SIDE / 14


def test_region_erasing_covers_parts_of_boxes_and_background_that_has_none():
    plan = plan_of(RECIPES["region-erase"].changed(p_aug=1, p_mask=1), count=200)
    masks, first = rectangles(plan), plan.tiles["first_mask"]
    for index, box in enumerate(BOXES):
        own = masks[first + index]
        share = (own[:, 2:] - own[:, :2]).prod(axis=1) / (box[2:] - box[:2]).prod()
        assert (own[:, :2] >= box[:2]).all() and (own[:, 2:] <= box[2:]).all()
        assert 0.019 < share.min() < share.max() < 0.201
    background = masks[first[plan.tiles["end_mask"] - first == 4] + 3]
    assert len(background) > 150
    assert all(reference.eligible(np.vstack([mask, BOXES]), 0)[0] for mask in background)


def test_masking_arms_share_every_other_draw():
    full = RECIPES["full"]
    plans = [plan_of(full.changed(masking=arm), count=50, size=640) for arm in ("none", "bboxcut")]
    np.testing.assert_array_equal(plans[0].boxes_xyxy, plans[1].boxes_xyxy)
    for name in ("sample", "u", "v", "colour", "shadow", "noise"):
        np.testing.assert_array_equal(plans[0].tiles[name], plans[1].tiles[name])


@pytest.mark.parametrize("count", [1, 2, 4, 5, WINDOW, 100])
def test_a_mosaic_is_its_sample_and_three_others_within_reach(count):
    plan = plan_of(RECIPES["full"], count=count, size=64)
    for position, samples in enumerate(plan.tiles["sample"].reshape(-1, 4).tolist()):
        assert position in samples
        assert set(samples) <= set(reach(position, position + 1, count, RECIPES["full"]))
        assert len(set(samples)) == 4 or count < 4


def test_rotation_and_rescale_keep_to_their_ranges_and_probabilities():
    recipe = Recipe(p_rotate=0.4, rotation=20, p_rescale=0.7, rescale=(0.8, 1.25))
    tiles = plan_of(recipe, size=SIDE // 2).tiles
    assert (tiles["width"] == SIDE // 2).all(), "these zooms read the pre-shrunk level"
    step = tiles["u"][:, 1] + 1j * tiles["v"][:, 1]
    angles, zooms = np.abs(np.angle(step, deg=True)), ONE / np.abs(step)
    assert (angles > 0).mean() == pytest.approx(0.4, abs=0.03) and 19.5 < angles.max() < 20.01
    assert (np.abs(zooms - 1) > 1e-4).mean() == pytest.approx(0.7, abs=0.03)
    assert 0.799 < zooms.min() < 0.81 and 1.24 < zooms.max() < 1.251


def test_hue_and_saturation_leave_grey_alone():
    recipe = Recipe(p_colour=1, hue=40, brightness=0, contrast=0, value=0)
    matrices = plan_of(recipe, count=100).tiles["colour"].reshape(-1, 3, 4)
    np.testing.assert_allclose(matrices @ [90, 90, 90, 1], 90, atol=1e-3)
    red = matrices @ [1, 0, 0, 1]
    hues = np.degrees(np.arctan2(3**0.5 * (red[:, 1] - red[:, 2]), red @ [2, -1, -1]))
    assert 35 < np.abs(hues).max() <= 40


def test_a_box_hidden_by_erasing_loses_its_label():
    grid = np.mgrid[0:SIDE:200, 0:SIDE:200].reshape(2, -1).T
    boxes = np.hstack([grid, grid + 100]).astype(np.float32)
    plan = plan_of(Recipe(p_erase=1), boxes, count=20)
    kept = np.split(plan.labels, np.cumsum(plan.box_counts)[:-1])
    for mask, labels in zip(plan.masks, kept, strict=True):
        ends = np.minimum(boxes[:, 2:], [mask["right"], mask["bottom"]])
        hidden = (ends - np.maximum(boxes[:, :2], [mask["left"], mask["top"]])).clip(0).prod(axis=1)
        np.testing.assert_array_equal(labels, np.flatnonzero(hidden <= 7000))
    assert plan.box_counts.min() < len(boxes)
