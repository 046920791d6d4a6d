"""One small data set, written in each label format."""

import csv
import json

import numpy as np
import openpyxl
from PIL import Image

WIDTH, HEIGHT = 80, 40
BOXES = {
    "a": [[10, 5, 30, 25], [40, 10, 70, 35]],
    "b": [[0, 0, 80, 40]],
    "empty": [],
    "c": [[5, 5, 15, 10]],
}
SPLITS = {"train": ["a", "b", "empty"], "val": ["c"]}


def photo(path, size=(WIDTH, HEIGHT), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).integers(256, size=size[::-1])
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise.astype(np.uint8)).save(path, exif=exif)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def boxes_string(boxes):
    return ";".join(" ".join(map(str, box)) for box in boxes) or "no_box"


def gwhd(root, table="competition_{}.csv", images="images", suffix=".png"):
    for split, names in SPLITS.items():
        rows = [f"{name}{suffix},{boxes_string(BOXES[name])},Liège\n" for name in names]
        write(root / table.format(split), "".join(["image_name,BoxesString,domain\n", *rows]))
        for name in names:
            photo(root / images.format(split) / f"{name}.png")


def aicrowd(root):
    gwhd(root, "{}.csv", "{}", suffix="")
    write(root / "submission.csv", "image_name,domain,PredString\n")


def wilds(root):
    gwhd(root, "official_{}.csv")
    write(root / "fixed_train_test.csv", "image_name,BoxesString,domain\na.png,1 1 2 2,0\n")


def kaggle(root):
    for split, names in SPLITS.items():
        rows = ["image_id,width,height,bbox,source"]
        for name in names:
            photo(root / split / f"{name}.jpg")
            for x1, y1, x2, y2 in BOXES[name]:
                rows.append(f'{name},{WIDTH},{HEIGHT},"{[x1, y1, x2 - x1, y2 - y1]}",Liège')
        write(root / f"{split}.csv", "\n".join(rows) + "\n")


def coco_document(boxes_of_file, size=(WIDTH, HEIGHT)):
    images = [
        {"id": 10 * key, "file_name": name, "width": size[0], "height": size[1]}
        for key, name in enumerate(boxes_of_file)
    ]
    annotations = [
        {"image_id": image["id"], "category_id": 7, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image in images
        for x1, y1, x2, y2 in boxes_of_file[image["file_name"]]
    ]
    categories = [{"id": 7, "name": "wheat_head"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco(root, labels="annotations/instances_{}2017.json", images="{}2017"):
    for split, names in SPLITS.items():
        document = coco_document({f"{name}.jpg": BOXES[name] for name in names})
        write(root / labels.format(split), json.dumps(document, indent=1))
        for name in names:
            photo(root / images.format(split) / f"{name}.jpg")


def roboflow_coco(root):
    coco(root, "{}/_annotations.coco.json", "{}")


def yolo_folders(root, images="images/{}", labels="labels/{}"):
    for split, names in SPLITS.items():
        for name in names:
            photo(root / images.format(split) / f"{name}.jpg")
            lines = [
                f"0 {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
                f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
                for x1, y1, x2, y2 in BOXES[name]
            ]
            write(root / labels.format(split) / f"{name}.txt", "".join(lines))


def labelimg_yolo(root):
    yolo_folders(root, "{}", "{}")
    write(root / "train/classes.txt", "wheat_head\n")


def yolo(root):
    yolo_folders(root)
    config = "path: /content/wheat\ntrain: images/train\nval: images/val\nnames:\n  0: wheat_head\n"
    write(root / "data.yaml", config)


def roboflow_yolo(root):
    yolo_folders(root, "{}/images", "{}/labels")
    config = "train: ../train/images\nval: ../val/images\nnc: 1\nnames: ['wheat_head']\n"
    write(root / "data.yaml", config)


def voc_text(filename, boxes, size=(WIDTH, HEIGHT), name="wheat_head"):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name><bndbox>{box.format(*corners)}</bndbox></object>\n"
        for corners in boxes
    )
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>\n<filename>{filename}</filename>{sides}\n{objects}</annotation>\n"


def voc(root):
    for split, names in SPLITS.items():
        write(root / f"ImageSets/Main/{split}.txt", "\n".join(names))
        for name in names:
            photo(root / "JPEGImages" / f"{name}.jpg")
            write(root / "Annotations" / f"{name}.xml", voc_text(f"{name}.jpg", BOXES[name]))


def each_image(root, images):
    """Write the photos, and give each one's split, name and boxes."""
    for split, names in SPLITS.items():
        for name in names:
            photo(root / images.format(split=split) / f"{name}.jpg")
            yield split, name, BOXES[name]


def by_split(root, images="{split}"):
    found = list(each_image(root, images))
    return {split: [image[1:] for image in found if image[0] == split] for split in SPLITS}.items()


def darknet(root):
    yolo_folders(root, "obj", "obj")
    for split, file in {"train": "learn.txt", "val": "test.txt"}.items():
        write(root / file, "".join(f"data/obj/{name}.jpg\n" for name in SPLITS[split]))
    write(root / "obj.names", "wheat_head\n")
    keys = "classes= 1\ntrain  = data/learn.txt\nvalid  = data/test.txt\n#test = old.txt\n"
    write(root / "obj.data", keys + "names = data/obj.names\nbackup = backup/\n")


def autosplit(root):
    yolo_folders(root, "images", "labels")
    for split, names in SPLITS.items():
        write(root / f"autosplit_{split}.txt", "".join(f"./images/{name}.jpg\n" for name in names))


def label_studio_yolo(root):
    autosplit(root)
    write(root / "classes.txt", "wheat_head\n")
    write(root / "notes.json", json.dumps({"categories": [{"id": 0, "name": "wheat_head"}]}))


def cvat_yolo(root):
    """Exported without images, which the user then put in a folder of their own."""
    yolo_folders(root, "photos", "labels/{}")
    for split, names in SPLITS.items():
        write(root / f"{split}.txt", "".join(f"data/images/{split}/{n}.jpg\n" for n in names))
    write(
        root / "data.yaml",
        "Train: train.txt\nValidation: val.txt\nnames:\n  0: wheat_head\npath: .",
    )


def anylabeling_yolo(root):
    yolo_folders(root, "plots/{}", "labels/{}")


def roboflow_dota(root):
    for split, name, boxes in each_image(root, "{split}/images"):
        rows = [
            f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} wheat_head 0\n" for x1, y1, x2, y2 in boxes
        ]
        write(root / split / f"labelTxt/{name}.txt", "".join(rows))


def roboflow_keras(root):
    for split, images in by_split(root):
        rows = [[f"{n}.jpg", *("{},{},{},{},0".format(*b) for b in boxes)] for n, boxes in images]
        write(root / split / "_annotations.txt", "\n".join(map(" ".join, rows)))
        write(root / split / "_classes.txt", "wheat_head")


def create_ml(root):
    def mark(x1, y1, x2, y2):
        place = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
        return {"label": "wheat_head", "coordinates": place}

    for split, images in by_split(root):
        items = [{"image": f"{n}.jpg", "annotations": [mark(*b) for b in bs]} for n, bs in images]
        write(root / split / "_annotations.createml.json", json.dumps(items))


def corner_table(root, header="filename,width,height,class,xmin,ymin,xmax,ymax\n"):
    for split, images in by_split(root):
        row = (
            "{}.jpg,80,40,wheat_head,{},{},{},{}\n" if header else "{}.jpg,{},{},{},{},wheat_head\n"
        )
        rows = [row.format(name, *box) for name, boxes in images for box in boxes]
        write(root / split / "_annotations.csv", header + "".join(rows))


def retinanet(root):
    corner_table(root, header="")


def workbook(root):
    book = openpyxl.Workbook()
    book.active.append(["Labelled in June"])
    for split, images in by_split(root, "images"):
        sheet = book.create_sheet(split.title())
        for row in (["Plots"], [], ["Image", "x", "y", "w", "h"]):
            sheet.append(row)
        for name, boxes in images:
            for x1, y1, x2, y2 in boxes:
                sheet.append([name, x1, y1, x2 - x1, y2 - y1])
            sheet.append([] if boxes else [name])
    book.save(root / "labels.xlsx")


def tab_separated(root):
    gwhd(root, "{}.txt")
    for path in root.glob("*.txt"):
        write(path, path.read_text(encoding="utf-8").replace(",", "\t"))


def labelme_text(name, shapes):
    sides = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    shapes = [{"label": "wheat_head", "group_id": None, **shape} for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": name, "imageData": None, **sides}, indent=1)


def labelme(root):
    for split, name, boxes in each_image(root, "{split}"):
        shapes = [{"shape_type": "rectangle", "points": [box[2:], box[:2]]} for box in boxes]
        write(root / split / f"{name}.json", labelme_text(f"..\\{name}.jpg", shapes))


def cvat(root):
    box, images = '<box label="wheat_head" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n', []
    for split, name, boxes in each_image(root, "images/{split}"):
        start = f'<image name="{name}.jpg" subset="{split}" width="{WIDTH}" height="{HEIGHT}">'
        images.append(start + "".join(box.format(*corners) for corners in boxes) + "</image>")
    write(root / "annotations.xml", f"<annotations>\n{''.join(images)}</annotations>")


def datumaro(root):
    def mark(x1, y1, x2, y2):
        return {"type": "bbox", "label_id": 0, "group": 0, "bbox": [x1, y1, x2 - x1, y2 - y1]}

    for split, images in by_split(root, "images/{split}"):
        size = {"size": [HEIGHT, WIDTH]}
        items = [
            {"id": n, "annotations": [mark(*b) for b in bs], "image": size} for n, bs in images
        ]
        categories = {"label": {"labels": [{"name": "wheat_head", "parent": ""}]}}
        document = {"info": {}, "categories": categories, "items": items}
        write(root / f"annotations/{split}.json", json.dumps(document))


STUDIO_SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def studio_rectangle(x1, y1, x2, y2):
    across = {"x": 100 * x1 / WIDTH, "width": 100 * (x2 - x1) / WIDTH}
    down = {"y": 100 * y1 / HEIGHT, "height": 100 * (y2 - y1) / HEIGHT}
    return {**across, **down, "rotation": 0, "rectanglelabels": ["wheat_head"]}


def studio_task(image, values):
    results = [{**STUDIO_SIZE, "id": "same", "value": value} for value in values]
    return {"annotations": [{"result": results}], "data": {"image": image}}


def label_studio(root):
    for split, images in by_split(root, "images"):
        tasks = [
            studio_task(
                f"/data/upload/3/12345678-{name}.jpg", [studio_rectangle(*b) for b in boxes]
            )
            for name, boxes in images
        ]
        write(root / f"{split}.json", json.dumps(tasks))


def flat_tasks(images):
    for name, boxes in images:
        regions = [studio_rectangle(*box) | STUDIO_SIZE for box in boxes]
        address = f"/data/local-files/?d=my%20plots/{name}.jpg"
        yield {"annotation_id": 1, "annotator": 1, "image": address, "label": regions}


def label_studio_min(root):
    for split, images in by_split(root, "images"):
        write(root / f"{split}.json", json.dumps(list(flat_tasks(images))))


def label_studio_csv(root):
    for split, images in by_split(root, "images"):
        rows = [task | {"label": json.dumps(task["label"])} for task in flat_tasks(images)]
        with (root / f"{split}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_NONNUMERIC)
            writer.writeheader()
            writer.writerows(rows)


WRITERS = [
    *(gwhd, aicrowd, wilds, kaggle, corner_table, retinanet, workbook, tab_separated),
    *(yolo, roboflow_yolo, yolo_folders, labelimg_yolo, darknet, autosplit, anylabeling_yolo),
    *(label_studio_yolo, cvat_yolo, roboflow_dota, roboflow_keras),
    *(coco, roboflow_coco, voc, create_ml, labelme, cvat, datumaro),
    *(label_studio, label_studio_min, label_studio_csv),
]
