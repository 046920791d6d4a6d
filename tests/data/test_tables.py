import json

import openpyxl
import pytest

from tests.data import writers
from tests.data.writers import photo, write
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError


def read(root, text, name="labels.csv"):
    photo(root / "a.jpg")
    write(root / name, text)
    dataset = load_dataset(root)
    (sample,) = dataset.samples
    return sample.boxes_xyxy.round(3).tolist(), [dataset.class_names[i] for i in sample.labels]


@pytest.mark.parametrize(
    "text",
    [
        "image_path,xmin,ymin,xmax,ymax,label\na.jpg,10,5,30,25,weed",
        "file,name,left,top,right,bottom,width,height\na.jpg,weed,10,5,30,25,20,20",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nweed,10,5,20,20,a.jpg",
        "Image;Class;x_center;y_center;width;height\na;weed;0,25;0,375;0,25;0,5",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\na,weed,1,0.125,0.375,0.125,0.625",
        'image_id,category_id,category,bbox\na,3,weed,"[10, 5, 20, 20]"',
        'image_id,labelled_by,class_id,type,bbox\na,AB,3,weed,"[10, 5, 20, 20]"',
        "image_name,BoxesString,Object class\na,10 5 30 25,weed",
    ],
)
def test_headings_say_what_the_numbers_are(tmp_path, text):
    assert read(tmp_path, text) == ([[10, 5, 30, 25]], ["weed"])


@pytest.mark.parametrize(
    "rows", ["a,1 1 5 5,wheat\na,2 2 6 6;3 3 7 7,weed", "a,1 1 5 5;2 2 6 6;3 3 7 7,wheat;weed;weed"]
)
def test_a_row_an_image_keeps_its_classes(tmp_path, rows):
    assert read(tmp_path, f"image_name,BoxesString,class\n{rows}")[1] == ["wheat", "weed", "weed"]


def test_spaces_that_look_alike_do_not_split_a_class(tmp_path):
    names = ["wheat head", "wheat\u00a0head", "wheat  head\u200b"]
    rows = "".join(f"a,{x},1,9,9,{name}\n" for x, name in enumerate(names))
    assert read(tmp_path, f"image,x1,y1,x2,y2,class\n{rows}")[1] == ["wheat head"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,x1,y1,x2,y2,class\na,1,1,9,9,head\na,2,2,9,9,", "line 3.*no class"),
        ("image,x1,y1,x2,y2\na,1,5,1,9,9", "line 2.*more cells"),
        ("image;x1;y1;x2;y2\na;1;1;1,024;9", "line 2.*not four numbers"),
        ('image_id,bbox\na,"[50, 20, 60, 30]"', "look like two corners"),
        ("image_id,bbox\na,10 10 14 15\na,20 8 26 12\na,30 12 35 17", "look like two corners"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(WheatedgeError, match=cause):
        read(tmp_path, text)


def test_corners_in_coco_are_noticed(tmp_path):
    document = writers.coco_document({"a.jpg": [[50, 20, 110, 50]]})
    with pytest.raises(WheatedgeError, match="look like two corners"):
        read(tmp_path, json.dumps(document), "labels.json")


def test_a_cell_that_excel_cut_short_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image_name", "BoxesString"])
    book.active.append(["a", "1 1 5 55;" * 4000])
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(WheatedgeError, match="Excel's limit"):
        load_dataset(tmp_path)
