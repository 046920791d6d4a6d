"""One small data set, written in each label format."""

import json

import numpy as np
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


TABLES = [gwhd, aicrowd, wilds, kaggle]
WRITERS = [*TABLES, coco, roboflow_coco, yolo, roboflow_yolo, yolo_folders, labelimg_yolo, voc]
