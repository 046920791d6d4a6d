import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from wheatedge.data.header import read_header
from wheatedge.data.images import image_size, read_image, read_pixels
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError

PIXELS = draw_field((120, 80), 4, seed=1)[0]
PHOTO = Image.fromarray(PIXELS)
KINDS = {
    "a.jpg": {},
    "progressive.jpg": {"progressive": True},
    "a.png": {},
    "a.tif": {},
    "lzw.tif": {"compression": "tiff_lzw"},
    "a.webp": {"lossless": True},
    "a.bmp": {},
}


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def upright(image, orientation):
    image = image.copy()
    image.info["exif"] = exif(orientation).tobytes()
    return np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pixels_equal_pillows(tmp_path, name, mode):
    PHOTO.convert(mode).save(tmp_path / name, **KINDS[name])
    pixels = read_image(tmp_path / name)
    np.testing.assert_array_equal(pixels, Image.open(tmp_path / name).convert("RGB"))
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable
    assert image_size(tmp_path / name) == PHOTO.size
    assert read_header(tmp_path / name).ends_properly or name == "a.bmp"


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "CMYK"), ("a.tif", "CMYK"), ("a.png", "P"), ("a.png", "LA"), ("a.png", "1")],
)
def test_rarer_modes(tmp_path, name, mode):
    PHOTO.convert(mode).save(tmp_path / name)
    expected = Image.open(tmp_path / name).convert("RGB")
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "lzw.tif", "a.webp"])
def test_pixels_that_show_at_all_keep_their_colour(tmp_path, name):
    photo = PHOTO.copy()
    photo.putalpha(128)
    photo.save(tmp_path / name, **KINDS[name])
    np.testing.assert_array_equal(read_image(tmp_path / name), PIXELS)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGBA"), ("a.png", "LA"), ("a.tif", "RGBA"), ("lzw.tif", "LA"), ("a.webp", "RGBA")],
)
def test_transparent_pixels_are_hidden(tmp_path, name, mode, orientation):
    alpha = Image.new("L", PHOTO.size, 255)
    alpha.paste(0, (0, 0, 50, 30))
    photo = PHOTO.convert(mode)
    photo.putalpha(alpha)
    photo.save(tmp_path / name, exif=exif(orientation), **KINDS[name])
    rgb, valid = read_pixels(tmp_path / name)
    np.testing.assert_array_equal(valid, upright(alpha, orientation) > 0)
    np.testing.assert_array_equal(rgb[valid], upright(photo.convert("RGB"), orientation)[valid])
    assert len(np.unique(rgb[~valid])) == 1


@pytest.mark.parametrize(("mode", "clear"), [("P", 0), ("L", 0), ("RGB", (0, 0, 0))])
def test_a_png_with_one_transparent_colour(tmp_path, mode, clear):
    photo = PHOTO.convert(mode)
    photo.paste(clear, (0, 0, 50, 30))
    photo.save(tmp_path / "a.png", transparency=clear)
    expected = np.array(Image.open(tmp_path / "a.png").convert("RGBA"))[..., 3] > 0
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.png").valid, expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.webp"])
def test_an_opaque_photo_has_no_mask(tmp_path, name):
    PHOTO.convert("RGBA").save(tmp_path / name)
    assert read_pixels(tmp_path / name).valid is None


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_border_is_no_ground_but_a_shadow_is(tmp_path, level):
    ground = np.ones(PIXELS.shape[:2], bool)
    pixels = PIXELS.clip(1, 254)
    pixels[40:72, 64:100] = pixels[::3, :20] = level
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert read_pixels(tmp_path / "a.png").valid is None
    ground[:35, :50] = False
    pixels[:, :20], pixels[:35, :50] = PIXELS[:, :20].clip(1, 254), level
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.png").valid, ground)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), pixels)


def test_a_large_shadow_with_a_ragged_edge_is_ground(tmp_path):
    pixels = PIXELS.clip(1, 254)
    pixels[:35, :50] = pixels[:35:2] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert read_pixels(tmp_path / "a.png").valid is None


def test_heic_is_turned_once_and_refused_if_cut(tmp_path, monkeypatch):
    heif = pytest.importorskip("pillow_heif", reason="the heic extra is not installed")
    path = tmp_path / "IMG_0001.HEIC"
    for orientation in (1, 6):
        photo = heif.from_bytes("RGB", PHOTO.size, PHOTO.tobytes())
        photo.save(path, quality=-1, chroma=444, exif=exif(orientation).tobytes())
        expected = upright(PHOTO, orientation)
        np.testing.assert_allclose(read_image(path), expected, atol=3)
        assert image_size(path) == expected.shape[1::-1] and read_header(path).ends_properly
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(WheatedgeError, match="cut off"):
        read_image(path)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(WheatedgeError, match=r"IMG_0001.HEIC is a HEIC.*\[heic\]"):
        read_image(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("channels", [[0], [2, 1, 0], [2, 1, 0, 1]])
def test_deep_pixels_use_their_sensors_range(tmp_path, name, bits, channels):
    deep = (PIXELS[..., channels] / 255 * (2**bits - 1)).round().astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), np.ascontiguousarray(deep))
    expected = PIXELS if len(channels) > 1 else PIXELS[..., [0, 0, 0]]
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "lzw.tif", "a.webp"])
def test_every_exif_orientation(tmp_path, name):
    path = tmp_path / name
    PHOTO.save(path, **KINDS[name])
    stored = Image.fromarray(read_image(path))
    for orientation in range(1, 9):
        PHOTO.save(path, exif=exif(orientation), **KINDS[name])
        expected = upright(stored, orientation)
        np.testing.assert_array_equal(read_image(path), expected, err_msg=str(orientation))
        assert image_size(path) == expected.shape[1::-1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_once(tmp_path, orientation):
    grey = PHOTO.convert("L")
    deep = Image.fromarray(np.array(grey).astype(np.uint16) * 257)
    deep.save(tmp_path / "a.tif", exif=exif(orientation))
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.tif")[..., 1], upright(grey, orientation)
    )


@pytest.mark.parametrize("junk", [b"Exif\0\0nonsense", b"Exif\0\0II*\0", exif(0).tobytes()])
@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.jpg"])
def test_broken_exif_does_not_stop_a_photo(tmp_path, name, junk):
    PHOTO.save(tmp_path / name, exif=junk)
    PHOTO.save(clean := tmp_path / f"clean-{name}")
    np.testing.assert_array_equal(read_image(tmp_path / name), read_image(clean))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", KINDS)
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    path = tmp_path / name
    PHOTO.save(path, **KINDS[name])
    whole = path.read_bytes()
    for length in np.linspace(0, len(whole) * 0.98, 40).astype(int):
        path.write_bytes(whole[:length])
        with pytest.raises(WheatedgeError, match=name):
            read_image(path)


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(5000)])
def test_a_cut_jpeg_that_was_closed_or_padded_is_refused(tmp_path, ending):
    path = tmp_path / "a.jpg"
    PHOTO.save(path)
    path.write_bytes(path.read_bytes()[:-500] + ending)
    with pytest.raises(WheatedgeError, match="cut off"):
        read_image(path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_rotation_behind_a_long_header_is_seen(tmp_path, name):
    path = tmp_path / name
    PHOTO.save(path, exif=exif(6), icc_profile=np.random.default_rng(0).bytes(9000))
    if name == "a.jpg":
        path.write_bytes(b"\xff\xd8\xff\xfe\x20\x02" + bytes(0x2000) + path.read_bytes()[2:])
    assert image_size(path) == read_image(path).shape[1::-1] == (80, 120)


def test_cameras_quirks_and_a_wrong_suffix_are_harmless(tmp_path):
    path = tmp_path / "é.PNG"
    PHOTO.save(path, "JPEG")
    whole, expected = path.read_bytes(), read_image(path)
    for quirky in (whole + b"a motion photo's video", whole[:-2] + bytes(40) + whole[-2:]):
        path.write_bytes(quirky)
        np.testing.assert_array_equal(read_image(path), expected)
    PHOTO.save(path, "MPO", save_all=True, append_images=[PHOTO.resize((12, 8))])
    np.testing.assert_array_equal(read_image(path), expected)


def png_header(path, width, height):
    PHOTO.save(path)
    whole = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">II", width, height) + whole[24:29]
    path.write_bytes(whole[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + whole[33:])
    return path


def test_the_pixel_limit_is_read_from_the_header(tmp_path):
    assert image_size(png_header(tmp_path / "a.png", 20_000, 12_500)) == (20_000, 12_500)
    for height in (12_501, 100_000):
        with pytest.raises(WheatedgeError, match="limit of 250 megapixels"):
            read_image(png_header(tmp_path / "a.png", 20_000, height))


def test_what_is_no_photo_is_explained(tmp_path):
    (tmp_path / "text.jpg").write_text("hello")
    (tmp_path / "empty.jpg").touch()
    Image.new("F", (8, 8)).save(tmp_path / "heights.tif")
    reasons = {"text.jpg": "not a JPEG", "empty.jpg": "is empty", "absent.jpg": "No such file"}
    for name, reason in {**reasons, "heights.tif": "32-bit"}.items():
        with pytest.raises(WheatedgeError, match=f"{name}.*{reason}"):
            read_image(tmp_path / name)


def test_gwhd_originals(real_data):
    paths = sorted((real_data / "formats/png2021/images").iterdir())
    assert len(paths) == 6
    for path in paths:
        np.testing.assert_array_equal(read_image(path), Image.open(path).convert("RGB"))
