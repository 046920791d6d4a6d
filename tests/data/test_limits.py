"""Any file gives a result or a `WheatedgeError`, soon and in little memory."""

import contextlib
import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.data import writers
from wheatedge.data.images import image_size, read_pixels
from wheatedge.data.load import check_labels, load_dataset
from wheatedge.data.summary import summarise
from wheatedge.errors import WheatedgeError

CONFIG = "train: .\nnames: "
ALIASES = "a0: &a0 [x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 12)
)
ENTITIES = '<!DOCTYPE annotation [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'
COCO = json.dumps(writers.coco_document({"a.jpg": [[1, 1, 9, 9]]}))
PAST_LIMITS = {
    "deep.json": ('{"images": ' + "[" * 200_000, "nested too deeply"),
    "digits.json": (COCO.replace("80", "9" * 100_000), "too many digits"),
    "size.json": (COCO.replace("80", "9" * 400), "numbers for its size"),
    "box.json": (COCO.replace("8, 8", "9" * 400 + ", 8"), "not four numbers"),
    "deep.yaml": (CONFIG + "[" * 200_000, "nested too deeply"),
    "aliases.yaml": (f"{ALIASES}{CONFIG}*a11", "aliases written out"),
    "circle.yaml": (CONFIG + "&a [*a]", "not valid YAML"),
    "long.yaml": (CONFIG + "x" * 2_000_000, "limit of 1 MB"),
    "entities.xml": (ENTITIES + "<annotation>&b;</annotation>", "entities"),
    "digits.csv": ("image,x1,y1,x2,y2\na,1,1,9," + "9" * 100_000, "not four numbers"),
    "deep.toml": ("hue = " + "[" * 50_000, "nested too deeply"),
    "dotted.toml": ("a." * 45_000 + "a = 1", "nested too deeply"),
    "digits.toml": ("hue = 0x" + "f" * 50_000, "over 200 characters"),
    "long.toml": ("# \n" * 50_000, "limit of 100,000"),
    "bomb.xlsx": (None, "times its size"),
}
UNDER_CAPS = """
import resource, sys
from wheatedge import WheatedgeError, load_dataset
from wheatedge.augment.recipe import resolve_recipe
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 400_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(resolve_recipe(path) if path.endswith(".toml") else load_dataset(path))
    except WheatedgeError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are set as Linux does it")
def test_files_past_a_limit_are_refused_under_caps(tmp_path):
    paths = [writers.write(tmp_path / n / n, text or "") for n, (text, _) in PAST_LIMITS.items()]
    with zipfile.ZipFile(paths[-1], "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(20_000_000))
    command = [sys.executable, "-c", UNDER_CAPS, *paths]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for message, (_, cause) in zip(messages.splitlines(), PAST_LIMITS.values(), strict=True):
        assert cause in message and len(message) < 500


TOKEN = re.compile(rb'"[^"\n]*"|[\w.]+')
ODD_VALUES = [
    *(b"", b"null", b"true", b"[]", b"{}", b"[[1]]", b'{"a": 1}', b'""', b'"x"', b'"\\ud800"'),
    *(b"-1", b"0", b"1e999", b"NaN", b"9" * 30, b"x" * 300, b'"\\u0000"', b"\xff", b"\n", b'"'),
]


def mutated(content, random, text):
    start, stop = np.sort(random.integers(len(content) + 1, size=2))
    tokens = list(TOKEN.finditer(content)) if text else []
    if tokens and random.random() < 0.8:
        start, stop = tokens[random.integers(len(tokens))].span()
        return content[:start] + ODD_VALUES[random.integers(len(ODD_VALUES))] + content[stop:]
    if random.random() < 0.7:  # Headers and directories lie at the ends.
        start = int(random.integers(-200, 200)) % max(1, len(content))
        return content[:start] + random.bytes(1) + content[start + 1 :]
    return content[:start] + content[start:stop] * int(random.choice([0, 2])) + content[stop:]


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_mutated_labels_give_sound_data_or_an_error(tmp_path, writer):
    writer(tmp_path)
    random = np.random.default_rng(list(writer.__name__.encode()))
    files = sorted(p for p in tmp_path.rglob("*.*") if p.suffix not in (".jpg", ".png"))
    for _ in range(40):
        content = (file := files[random.integers(len(files))]).read_bytes()
        file.write_bytes(mutated(content, random, text=file.suffix != ".xlsx"))
        with contextlib.suppress(WheatedgeError):
            json.dumps(summarise(check_labels(tmp_path)), allow_nan=False)
            dataset = load_dataset(tmp_path)
            "".join(dataset.notes + dataset.class_names).encode()
            for sample in dataset.samples:
                assert (sample.boxes_xyxy[:, 2:] > sample.boxes_xyxy[:, :2]).all()
                assert (sample.boxes_xyxy[:, 2:] <= image_size(sample.path)).all()
                assert set(sample.labels.tolist()) <= set(range(len(dataset.class_names)))
        file.write_bytes(content)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *((f"a.{suffix}", "RGBA", {}) for suffix in ("png", "webp", "bmp", "tif")),
        *(("a.tif", "RGB", {"compression": name}) for name in ("tiff_lzw", "jpeg", "tiff_deflate")),
        ("a.tif", "P", {}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
    ],
)
def test_mutated_photos_give_pixels_or_an_error(tmp_path, name, mode, options):
    random, path = np.random.default_rng(0), tmp_path / name
    noise = random.integers(256, size=(20, 30, 4 if mode == "RGBA" else 3), dtype="u1")
    Image.fromarray(noise).convert(mode).save(path, **options)
    content = path.read_bytes()
    for _ in range(60):
        path.write_bytes(mutated(content, random, text=False))
        with contextlib.suppress(WheatedgeError):
            rgb = read_pixels(path).rgb
            assert rgb.dtype == np.uint8 and rgb.shape == (*image_size(path)[::-1], 3)
