import pytest

from wheatedge import Recipe, WheatedgeError
from wheatedge.augment.recipe import RECIPES, resolve_recipe


def test_a_file_and_overrides_change_a_named_recipe(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfbase = "full"\r\nrescale = [0.9, 1.1]\r\np_mosaic = 0.5\r\n')
    recipe = resolve_recipe(path, ["p_mosaic=0", "mask_colour=black", "noise=1,2", "shift=False"])
    assert recipe == RECIPES["full"].changed(
        rescale=(0.9, 1.1), p_mosaic=0, mask_colour="black", noise=(1, 2), shift=False
    )


def test_the_bboxcut_recipe_is_the_papers():
    paper = Recipe("bboxcut", "dominant", 0.3, 0.3, 0.3, 0.3, 0.5)
    assert resolve_recipe("bboxcut") == paper


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("ful", [], "no recipe 'ful'"),
        ("absent.toml", [], "absent.toml cannot be read"),
        ("full", ["p_mosiac=1"], "p_mosaic"),
        ("full", ["p_mosaic"], "field=value"),
        ("full", ["p_mosaic=2"], "p_mosaic must be"),
        ("full", ["hue=nan"], "hue must be"),
        ("full", ["rescale=2,1"], "ascending"),
        ("full", ["mask_colour=pink"], "one of dominant"),
    ],
)
def test_a_bad_recipe_says_what_to_mend(name, overrides, message):
    with pytest.raises(WheatedgeError, match=message):
        resolve_recipe(name, overrides)
