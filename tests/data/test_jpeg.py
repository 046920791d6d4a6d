import io

import cv2
import numpy as np
import pytest
from PIL import Image

from wheatedge.data.images import image_size, read_image
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError

PIXELS = draw_field((192, 128), 8, seed=1)[0]


def encoded(mode="RGB", **options):
    content = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(content, "JPEG", quality=95, **options)
    return content.getvalue()


def change(content, marker, offset, new, length=None):
    at = content.index(marker) + offset
    return content[:at] + new + content[at + (len(new) if length is None else length) :]


PLAIN = encoded()
KINDS = {
    "plain": PLAIN,
    "progressive": encoded(progressive=True),
    "restarts": encoded(restart_marker_rows=1),
    "print colours": encoded("CMYK"),
    "Samsung's scan header": change(PLAIN, b"\xff\xda", 12, b"\0"),
    "padding between segments": change(PLAIN, b"\xff\xdb", 0, b"\0\7", 0),
    "padded progressive": change(encoded(progressive=True), b"\xff\xda", 0, b"\0\0", 0),
    "unknown JFIF version": change(PLAIN, b"JFIF", 5, b"\2"),
    "zeros before the end": PLAIN[:-2] + bytes(300) + PLAIN[-2:],
    "4:1:1 on its side": change(
        cv2.imencode(".jpg", PIXELS, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x411111])[1].tobytes(),
        *(b"\xff\xc0", 11, b"\x14"),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_quirk_is_harmless(tmp_path, kind):
    (path := tmp_path / "a.jfif").write_bytes(KINDS[kind])
    np.testing.assert_array_equal(read_image(path), Image.open(path).convert("RGB"))
    assert image_size(path) == (192, 128)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("damage", ["lost", "doubled", "zeroed"])
def test_a_quirk_hides_no_damage(tmp_path, kind, damage):
    content = KINDS[kind]
    third = len(content) // 3
    middle = {
        "lost": content[2 * third : -2],
        "doubled": content[third - 2000 : -2],
        "zeroed": bytes(2 * third),
    }
    (path := tmp_path / "a.jpg").write_bytes(content[:third] + middle[damage] + content[-2:])
    with pytest.raises(WheatedgeError, match="damaged"):
        read_image(path)
