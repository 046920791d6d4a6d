"""Two more of Roboflow's exports: Create ML's JSON, and the line an image of YOLO for Keras."""

import re
from pathlib import Path

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import Shape, centred, turned
from wheatedge.data.formats.text import read_json, read_lines, read_text, reading

KERAS_BOX = re.compile(r" (?:[-\d.]+,){4}\d+(?!\S)")


def read_create_ml(file: Path, found: Collector) -> None:
    for number, image in enumerate(read_json(file), 1):
        with reading(f"{file}, image {number}"):
            shapes = []
            for mark in image["annotations"] if "annotations" in image else image["annotation"]:
                sides = (float(mark["coordinates"][key]) for key in ("x", "y", "width", "height"))
                shapes.append(Shape(str(mark["label"]), centred(*sides)))
            found.add_shapes(str(image.get("imagefilename") or image["image"]), file, shapes)


def read_keras_lines(file: Path, found: Collector) -> None:
    """`a.jpg x1,y1,x2,y2,class ...`, with the classes' names in `_classes.txt`."""
    names_file = file.with_name("_classes.txt")
    names = read_lines(names_file) if names_file.is_file() else []
    name_of = dict(enumerate(names))
    found.declare(names)
    for number, line in enumerate(read_text(file).split("\n"), 1):
        with reading(f"{file}, line {number}"):
            name, shapes = re.split(r" [-\d.]+,", line)[0], []
            for box in line[len(name) :].split():
                *corners, label = box.split(",")
                kind = name_of[int(label)] if names else f"class_{int(label)}"
                shapes.append(Shape(kind, turned(corners)))
            if name.strip():
                found.add_shapes(name.strip(), file, shapes)
