"""Files are written by tifffile, which shares no code with the reader."""

import numpy as np
import pytest
from PIL import Image

from wheatedge.data.images import image_size, read_image, read_pixels
from wheatedge.data.synthetic import draw_field
from wheatedge.errors import WheatedgeError

tifffile = pytest.importorskip("tifffile")
pytest.importorskip("imagecodecs")

PIXELS = draw_field((120, 83), 4, seed=1)[0]
DEEP = PIXELS.astype(np.uint16) * 257
TWELVE_BITS = (PIXELS / 255 * 4095).round().astype(np.uint16)
VALID = np.ones(PIXELS.shape[:2], bool)
VALID[:32, :64] = False
RGB = {"photometric": "rgb"}
GDALS_GREY = {"photometric": "minisblack", "planarconfig": "contig"}


@pytest.fixture
def saved(tmp_path):
    def save(values, tags=(), name="a.tif", **options):
        if options.get("planarconfig") == "separate":
            values = values.transpose(2, 0, 1)
        extra = [(number, "s", 0, text) for number, text in dict(tags).items()]
        tifffile.imwrite(tmp_path / name, values, extratags=extra, metadata=None, **options)
        return tmp_path / name

    return save


def named(*names):
    item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'
    return {42112: "".join(item.format(*pair) for pair in enumerate(names))}


@pytest.mark.parametrize("seed", range(120))
def test_any_layout_gives_the_same_pixels(saved, seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    compression = pick(None, "lzw", "zlib", "packbits", "zstd", "lzma")
    path = saved(
        pick(PIXELS, DEEP, TWELVE_BITS),
        photometric=pick("rgb", "minisblack"),
        planarconfig=pick("contig", "separate"),
        compression=compression,
        predictor=pick(False, compression not in (None, "packbits")),
        byteorder=pick("<", ">"),
        bigtiff=pick(False, True),
        **pick({"tile": (32, 48)}, {"tile": (256, 256)}, {"rowsperstrip": pick(1, 10, 500)}),
    )
    rgb, valid = read_pixels(path)
    np.testing.assert_array_equal(rgb, PIXELS)
    assert valid is None and image_size(path) == (120, 83)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "jpeg", "tile": (32, 32)},
        {"compression": "jpeg", "rowsperstrip": 16, "compressionargs": {"outcolorspace": "rgb"}},
        {"compression": "jpeg", "planarconfig": "separate"},
        {"compression": "webp", "tile": (32, 32)},
        {"compression": "png"},
        {"compression": "jpeg2000"},
    ],
)
def test_blocks_that_are_pictures(saved, options):
    path = saved(PIXELS, **RGB, **options)
    expected = tifffile.imread(path)
    expected = expected.transpose(1, 2, 0) if len(expected) == 3 else expected
    np.testing.assert_allclose(read_image(path), expected, atol=2)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("P", None), ("1", None), ("1", "group4"), ("YCbCr", "tiff_lzw"), ("RGB", "jpeg")],
)
def test_other_kinds_of_colour(tmp_path, mode, compression):
    Image.fromarray(PIXELS).convert(mode).save(path := tmp_path / "a.tif", compression=compression)
    np.testing.assert_array_equal(read_image(path), Image.open(path).convert("RGB"))


def test_inverted_grey_packed_bits_and_named_bands(saved):
    grey = PIXELS[..., [1, 1, 1]]
    np.testing.assert_array_equal(read_image(saved(~DEEP[..., 1], photometric="miniswhite")), grey)
    np.testing.assert_array_equal(read_image(saved(TWELVE_BITS, **RGB, bitspersample=12)), PIXELS)
    path = saved(DEEP[..., ::-1], named("Blue", "Green", "Red"), **GDALS_GREY)
    np.testing.assert_array_equal(read_image(path), PIXELS)


def test_every_way_to_mark_empty_pixels(saved, tmp_path):
    filled = np.where(VALID[..., None], TWELVE_BITS, 60000).astype(np.uint16)
    with_alpha = np.dstack([filled, VALID * np.uint16(65535)])
    paths = [
        saved(filled, {42113: "60000"}, "nodata.tif", **RGB),
        saved(with_alpha, name="alpha.tif", **GDALS_GREY, extrasamples=[0, 0, 2]),
        saved(with_alpha, name="premultiplied.tif", **RGB, extrasamples=[1]),
        saved(np.dstack([PIXELS, VALID * np.uint8(255)]), name="x.tif", **RGB, extrasamples=[0]),
        saved(filled, name="page.tif", **RGB),
        saved(filled, name="outside.tif", **RGB),
        saved(filled, name="aux.tif", **RGB),
    ]
    saved(VALID, name="page.tif", append=True, subfiletype=4, photometric="mask")
    saved(VALID * np.uint8(255), name="outside.tif.msk", compression="zlib")
    (tmp_path / "aux.tif.aux.xml").write_text("<NoDataValue>6.0E+04</NoDataValue>")
    paths.append(saved(PIXELS, name="sparse.tif", **RGB, tile=(32, 64), compression="lzw"))
    with tifffile.TiffFile(paths[-1], mode="r+") as file:
        lengths = file.pages[0].tags["TileByteCounts"]
        lengths.overwrite((0, *lengths.value[1:]))
    for path in paths:
        rgb, valid = read_pixels(path)
        np.testing.assert_array_equal(valid, VALID, err_msg=path.name)
        np.testing.assert_array_equal(rgb[VALID], PIXELS[VALID], err_msg=path.name)


def test_hot_pixels_and_undeclared_fill_do_not_darken_a_photo(saved):
    values = np.where(VALID[..., None], TWELVE_BITS, 65535).astype(np.uint16)
    values[0, :3] = 40000
    np.testing.assert_array_equal(read_image(saved(values, **RGB))[VALID], PIXELS[VALID])


def test_a_thumbnail_in_front_is_passed_over(saved):
    saved(PIXELS[::8, ::8], **RGB, subfiletype=1)
    np.testing.assert_array_equal(read_image(saved(PIXELS, **RGB, append=True)), PIXELS)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.dstack([DEEP, DEEP]), GDALS_GREY, "multispectral, with 6 bands"),
        (DEEP[..., [0, 1, 2, 0]], {**RGB, "extrasamples": [0]}, "multispectral"),
        (PIXELS, {**RGB, "tags": named("NIR", "Red", "Green")}, "multispectral"),
        (DEEP[..., 0], {"tags": {700: "<Camera:BandName>NIR"}}, "multispectral camera"),
        (DEEP.transpose(2, 0, 1), {"photometric": "minisblack"}, "stack of grey bands"),
        (PIXELS.astype(np.float32), RGB, "32-bit floating-point"),
        (PIXELS.astype(np.int16), RGB, "16-bit signed"),
        (PIXELS, {**RGB, "compression": "lerc"}, "LERC compression"),
        (PIXELS, {**RGB, "name": "a.NEF"}, "raw file"),
        (PIXELS, {**RGB, "tags": {50706: "1400"}}, "raw file"),
        (DEEP[..., 0], {"photometric": "cfa"}, "raw file"),
    ],
)
def test_what_is_no_photo_is_refused_by_its_cause(saved, values, options, cause):
    for read in (image_size, read_image):
        with pytest.raises(WheatedgeError, match=cause):
            read(saved(values, **options))


def test_a_raw_files_preview_is_never_the_photo(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "renamed.tif") as file:
        file.write(PIXELS[::8, ::8], **RGB, subfiletype=1, subifds=1)
        file.write(DEEP[..., 0], photometric="cfa")
    with pytest.raises(WheatedgeError, match="raw file"):
        read_image(path)


@pytest.mark.parametrize("compression", ["zlib", "jpeg"])
def test_damage_inside_a_block_is_refused(saved, compression):
    path = saved(PIXELS, **RGB, compression=compression)
    content = path.read_bytes()
    path.write_bytes(content[:-900] + b"\x29" * 600 + content[-300:])
    with pytest.raises(WheatedgeError, match="damaged"):
        read_image(path)
