"""Shapes other than upright boxes. OpenCV and pycocotools give the boxes to expect."""

import json

import cv2
import numpy as np
import pytest

from tests.data import writers
from tests.data.writers import HEIGHT, WIDTH, photo, write
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError

FRAME = np.array([WIDTH, HEIGHT])
BOX = [30, 15, 50, 21]


def boxes(root, file, content):
    photo(root / "a.jpg")
    write(root / file, content if isinstance(content, str) else json.dumps(content))
    return load_dataset(root).samples[0].boxes_xyxy


def around(points):
    return [[*np.min(points, axis=0), *np.max(points, axis=0)]]


def coco(**annotation):
    document = writers.coco_document({"a.jpg": [BOX]})
    document["annotations"][0].update(annotation)
    return document


def cvat(*shapes):
    items = "".join(shape.replace(" ", ' label="head" ', 1) for shape in shapes)
    return f'<annotations><image name="a.jpg">{items}</image></annotations>'


def datumaro(**mark):
    item = {"id": "a", "annotations": [{"label_id": 0, **mark}]}
    return {"categories": {"label": {"labels": [{"name": "head"}]}}, "items": [item]}


def yolo(*numbers):
    return " ".join(map(str, np.hstack([0, *map(np.ravel, numbers)])))


@pytest.mark.parametrize("degrees", [0, 30, 90, 200.5])
def test_a_turned_box_in_every_format(tmp_path, degrees):
    corners = cv2.boxPoints(((40, 18), (20, 6), degrees)).astype(float)
    attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    voc = writers.voc_text("a.jpg", [BOX])
    points = "<pt><x>30</x><y>15</y></pt><pt><x>50</x><y>21</y></pt>"
    old_labelme = f"<type>bounding_box</type><polygon>{points}</polygon>"
    old_labelme += f"<attributes>occluded=no, rotation={degrees}</attributes>"
    sides = f"<cx>40</cx><cy>18</cy><w>20</w><h>6</h><angle>{np.radians(degrees)}</angle>"
    turn = cv2.getRotationMatrix2D((40, 18), -degrees, 1)
    x, y = turn @ [30, 15, 1] / FRAME * 100
    studio = writers.studio_rectangle(*BOX) | {"x": x, "y": y, "rotation": degrees}
    one_object = "<annotation><object><name>head</name>{}</object></annotation>"
    files = [
        ("a.json", coco(attributes={"rotation": degrees}, segmentation=[])),
        ("a.json", datumaro(type="bbox", bbox=[30, 15, 20, 6], attributes={"rotation": degrees})),
        ("a.json", [writers.studio_task("a.jpg", [studio])]),
        (
            "a.json",
            writers.labelme_text("a", [{"shape_type": "rotation", "points": corners.tolist()}]),
        ),
        ("a.xml", voc.replace("</object>", f"<attributes>{attribute}</attributes></object>")),
        ("a.xml", one_object.format(old_labelme)),
        ("a.xml", one_object.format(f"<robndbox>{sides}</robndbox>")),
        ("a.xml", cvat(f'<box xtl="30" ytl="15" xbr="50" ybr="21" rotation="{degrees}"/>')),
        ("a.txt", yolo(corners / FRAME)),
        ("a.txt", yolo(corners / FRAME, 0.83)),
        ("a.csv", "image,x1,y1,x2,y2,x3,y3,x4,y4\na," + ",".join(map(str, corners.flat))),
    ]
    for number, file in enumerate(files):
        found = boxes(tmp_path / str(number), *file)
        np.testing.assert_allclose(found, around(corners), atol=0.01, err_msg=str(file))


def test_ellipses_and_circles(tmp_path):
    outline = np.array(cv2.ellipse2Poly((4000, 1800), (1500, 400), 30, 0, 360, 1)) / 100
    studio = {"x": 50, "y": 45, "radiusX": 18.75, "radiusY": 10, "rotation": 30}
    files = [
        ("a.xml", cvat('<ellipse cx="40" cy="18" rx="15" ry="4" rotation="30"/>')),
        ("a.json", datumaro(type="ellipse", points=[25, 14, 55, 22], attributes={"rotation": 30})),
        ("a.json", [writers.studio_task("a.jpg", [studio])]),
    ]
    for number, file in enumerate(files):
        np.testing.assert_allclose(boxes(tmp_path / str(number), *file), around(outline), atol=0.02)
    circle = writers.labelme_text("a", [{"shape_type": "circle", "points": [[20, 20], [23, 24]]}])
    assert boxes(tmp_path / "circle", "a.json", circle).tolist() == [[15, 15, 25, 25]]


def brush(mask):
    """Label Studio's bit stream, with a run for each pixel."""
    head = f"{mask.size * 4:032b}{7:05b}" + "".join(f"{bits - 1:04b}" for bits in (3, 4, 8, 16))
    bits = head + "".join(f"100011{255 * int(pixel):08b}" for pixel in mask.flat)
    return np.packbits(np.array(list(bits), np.uint8)).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_masks(tmp_path, seed):
    tools = pytest.importorskip("pycocotools.mask")
    points = np.random.default_rng(seed).integers(-10, FRAME + 10, (5, 2))
    mask = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), [points], 1)
    x, y, width, height = cv2.boundingRect(mask)
    packed = tools.encode(np.asfortranarray(mask))
    packed["counts"] = packed["counts"].decode()
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=0, append=2))
    plain = {"size": [HEIGHT, WIDTH], "counts": np.diff(edges, prepend=0).tolist()}
    last = [x + width - 1, y + height - 1]
    files = [
        ("a.json", coco(bbox=[], segmentation=packed)),
        ("a.json", coco(bbox=None, segmentation=plain, iscrowd=1, attributes={"occluded": False})),
        ("a.json", datumaro(type="mask", rle=packed)),
        ("a.json", [writers.studio_task("a.jpg", [{"rle": brush(mask), "brushlabels": ["head"]}])]),
        ("a.json", writers.labelme_text("a", [{"shape_type": "mask", "points": [[x, y], last]}])),
        ("a.xml", cvat(f'<mask left="{x}" top="{y}" width="{width}" height="{height}"/>')),
    ]
    for number, file in enumerate(files):
        assert boxes(tmp_path / str(number), *file).tolist() == [[x, y, x + width, y + height]]


def test_an_object_in_parts_is_one_box(tmp_path):
    shapes = cvat(
        '<polygon points="1,2;5,2;5,6" group_id="1"/>',
        '<polygon points="10,8;12,8;12,9" group_id="1"/>',
        '<polygon points="31,16;49,16;40,20" group_id="2"/>',
        '<box xtl="30" ytl="15" xbr="50" ybr="21" group_id="2"/>',
        '<points points="3,3"/>',
    )
    assert boxes(tmp_path, "a.xml", shapes).tolist() == [[1, 2, 12, 9], BOX]
    assert "give no box, left out: 1" in load_dataset(tmp_path).notes[-1]


def test_cvat_tracks(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="30" ytl="15" xbr="50" ybr="21"/>'
    track = f'<track id="0" label="head">{box.format(0, 0)}{box.format(1, 1)}</track>'
    write(tmp_path / "annotations.xml", f"<annotations>{track}</annotations>")
    for frame in range(2):
        photo(tmp_path / f"images/frame_00000{frame}.PNG")
    assert [sample.boxes_xyxy.tolist() for sample in load_dataset(tmp_path).samples] == [[BOX], []]


def test_label_studio_takes_only_finished_labelling(tmp_path):
    place = writers.studio_rectangle(*BOX)
    del place["rectanglelabels"]
    tasks = [
        writers.studio_task(f"s3://plots/{name}.jpg?key=1", [place, place | {"labels": ["weed"]}])
        for name in "abc"
    ]
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["predictions"], tasks[2]["annotations"] = tasks[2]["annotations"], []
    assert boxes(tmp_path, "export.json", tasks).tolist() == [BOX]
    dataset = load_dataset(tmp_path)
    assert dataset.class_names == ("weed",) and "left out: 2" in dataset.notes[-1]


CENTRED = [0.5, 0.45, 0.25, 0.15]


@pytest.mark.parametrize(
    ("row", "config"),
    [
        (yolo(CENTRED, 0.9), ""),
        (yolo(CENTRED, 0.45, 0.45, 2), ""),
        (yolo(CENTRED, 0.45, 0.45, 2, 0, 0, 0), ""),
        (yolo(CENTRED, 0.45, 0.45, 0.55, 0.45), "train: .\nnc: 1\nkpt_shape: [2, 2]"),
        (yolo(CENTRED, 17), "train: list.txt\nnc: 1"),
        (yolo([0.375, 0.45, 0.45, 0.375, 0.625, 0.45, 0.5, 0.525, 0.4, 0.5]), ""),
    ],
)
def test_longer_yolo_rows(tmp_path, row, config):
    write(tmp_path / "list.txt", "a.jpg")
    write(tmp_path / "data.yaml", config)
    np.testing.assert_allclose(boxes(tmp_path, "a.txt", row), [BOX], atol=0.01)


def test_a_corner_on_the_frames_edge_is_no_visibility_flag(tmp_path):
    row = yolo([0.5, 0.25, 0.5, 0.5, 1, 0.5, 1, 0.25])
    assert boxes(tmp_path, "a.txt", row).tolist() == [[40, 10, 80, 20]]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.txt", yolo(CENTRED, 0.45, 0.45, 0.55, 0.45), "key points or a polygon"),
        ("a.txt", yolo(CENTRED, 0.45, 0.45, 0.9, 0.55, 0.45, 0.8), "key points or a polygon"),
        ("a.txt", yolo(CENTRED, 45), "angle"),
        ("a.txt", yolo(CENTRED, -0.4), "angle"),
        ("a.txt", yolo(0.9, CENTRED), "score came before"),
        ("a.csv", "image,x,y,w,h,angle\na,30,15,20,6,40", "turned"),
        ("a.json", coco(iscrowd=1), "No box is left.*crowd"),
        ("a.xml", cvat('<points points="3,3"/>'), "No box is left.*Points"),
        ("data.yaml", "train: .\nnames: [head]", "No box is left.*no label"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, file, content, cause):
    with pytest.raises(WheatedgeError, match=cause):
        boxes(tmp_path, file, content)
