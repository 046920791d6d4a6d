"""Makes `42543a1.tar.xz`: small files of each kind that users store, as that release wrote them.

It is a record of how they were made, and runs only with that release installed, with its `train`
and `tensorrt-rtx` extras: `python make.py ARCHIVE`. The archive is never made again with later
code; a later release gets an archive of its own.
"""

import contextlib
import json
import os
import shlex
import shutil
import sys
import tarfile
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import safetensors.torch
import torch
from lightning_utilities import apply_to_collection

from wheatedge import Detector, bundled
from wheatedge.cli.main import app
from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.field.journal import Journal
from wheatedge.model.architecture import PRESETS
from wheatedge.model.file import load_network, read_info, save_model, untrained_model
from wheatedge.training.run_folder import RunFolder

SMALL = {"width": 16, "heads": 2, "feedforward_width": 16, "queries": 40, "decoder_layers": 2}
NARROW = {**SMALL, "backbone_blocks": [1, 1, 1, 1], "hidden_share": 0.1}
HGNET = {**SMALL, "backbone": "hgnetv2_b0"}
UNTRAINED = {
    "mobilenet-medium-peaks": ("wh-detr-s", {**NARROW, "backbone_blocks": [1, 2, 3, 2]}),
    "mobilenet-whole-tokens": ("wh-detr-l", {**SMALL, "backbone": "mobilenetv4_conv_small"}),
    "mobilenet-gsconv-bifpn": ("wh-detr-n", {**NARROW, "gsconv": "everywhere", "neck": "bifpn"}),
    "hgnet-gsconv-tokens": ("wh-detr-l", {**HGNET, "gsconv": "everywhere"}),
    "hgnet-fpn-peaks": ("wh-detr-l", {**HGNET, "selection": "peaks", "neck": "fpn"}),
}
NETWORK = " ".join(f"--network '{name}={value}'" for name, value in NARROW.items())
FRESH = f"--size 128 --weights random {NETWORK}"
STUDY = "\n".join(
    [
        "[train]\nepochs = 3\nvalidate_every = 1",
        *(f"network.{name} = {value}" for name, value in NARROW.items()),
        "[arms.plain]\n[arms.gsconv]\nnetwork.gsconv = 'everywhere'\n",
    ]
)
commands = {}


def run(command):
    app(shlex.split(command), standalone_mode=False)


def interrupt(command, owner, method, calls):
    """Run the command, with Ctrl-C after that many calls of a method."""
    real, made = getattr(owner, method), iter(range(calls + 1))

    def counted(*arguments):
        if next(made) == calls:
            raise KeyboardInterrupt
        real(*arguments)

    with patch.object(owner, method, counted), contextlib.suppress(SystemExit):
        run(command)
    commands[command.split()[-1]] = command


def rounding(save):
    """`save`, with long tensors cut to four bits of mantissa, so that its files compress."""

    def rounded(tensor):
        if tensor.dtype != torch.float32 or tensor.numel() < 64:
            return tensor
        return (tensor.detach().view(torch.int32) & -(1 << 19)).view(torch.float32)

    return lambda held, *rest: save(apply_to_collection(held, torch.Tensor, rounded), *rest)


def save_untrained(name, preset, changes):
    """Long tensors repeat their first values, so that megabytes of weights compress to little."""
    with patch.dict(PRESETS, {name: PRESETS[preset].changed(**changes)}):
        model, info = untrained_model(name, 128)
    with torch.no_grad():
        for weights in model.parameters():
            repeated = np.resize(weights.flatten()[:211].numpy(), weights.shape)
            weights.copy_(torch.from_numpy(repeated))
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.reset_running_stats()
        photos = np.stack([cv2.imread(str(path)) for path in sorted(Path("data").rglob("*.jpg"))])
        model.train()(torch.from_numpy(photos).flip(3).permute(0, 3, 1, 2).float())
    save_model(model.eval(), info, Path(f"models/{name}.safetensors"))


def make_models():
    run(f"train data --epochs 150 {FRESH} --out ../trained")
    Path("models").mkdir()
    shutil.copy("../trained/model.safetensors", "models")
    run("export models/model.safetensors --out models/model.onnx")
    run("build models/model.onnx --out models/model.engine")
    run("bench latency models/model.onnx --seconds 0.05 --threads 1 --out latency.json")
    for name, (preset, changes) in UNTRAINED.items():
        save_untrained(name, preset, changes)
    recorded = {}
    for path in [*Path("models").glob("*.safetensors"), Path("models/model.onnx")]:
        with Detector(path, threshold=0, scale=1) as detector:
            found = detector("data/images/val_0000.jpg")
        recorded[path.name] = {name: part.tolist() for name, part in asdict(found).items()}
    Path("detections.json").write_text(json.dumps(recorded))


def write_small_heads():
    """Heads so small that the scale of a fine-tune depends on its first model's own head size."""
    Path("small-heads/images").mkdir(parents=True)
    for seed, split in enumerate(("train", "val")):
        rows = ["image_name,BoxesString,domain"]
        for index in range(2 - seed):
            image = np.full((1024, 1024, 3), 50, np.uint8)
            centres = np.random.default_rng([seed, index]).integers(20, 1000, (30, 2)).tolist()
            for centre in centres:
                cv2.circle(image, centre, 12, (120, 190, 220), -1)
            cv2.imwrite(f"small-heads/images/{split}{index}.png", image)
            boxes = ";".join(f"{x - 12} {y - 12} {x + 13} {y + 13}" for x, y in centres)
            rows.append(f"{split}{index}.png,{boxes},discs")
        Path(f"small-heads/competition_{split}.csv").write_text("\n".join(rows))


def make_runs():
    length = "--epochs 3 --set validate_every=1"
    for preset in ("wh-detr-n", "wh-detr-s"):
        command = f"train data --model {preset} {length} {FRESH} --out {preset}"
        interrupt(command, RunFolder, "log", 2)
    Path("study.toml").write_text(STUDY)
    command = "study study.toml data --seeds 1 --size 128 --weights random --out study"
    interrupt(command, RunFolder, "log", 5)

    # A tiny network with the bundled model's description: the real one's checkpoint is 16 MB.
    network, tiny = load_network("models/model.safetensors")
    info = replace(read_info("bundled"), architecture=tiny.architecture)
    save_model(network, info, Path("../bundled/model.safetensors"))
    write_small_heads()
    with patch.object(bundled, "__file__", "../bundled/__init__.py"):
        interrupt(f"train small-heads --model bundled {length} --out tuned", RunFolder, "log", 2)
    for number, events in enumerate(sorted(Path().rglob("events.out.tfevents.*"))):
        events.rename(events.with_name(f"events.out.tfevents.{number}"))  # Without the host's name.


def make_counts():
    Path("photos").mkdir()
    for photo in sorted(Path("data/images").iterdir())[:4]:
        # A journal knows a photo by its time, of which an archive keeps whole seconds.
        os.utime(shutil.copy(photo, "photos"), (1_700_000_000,) * 2)
    options = "--scale 1 --mm-per-pixel 2 --plot-area 0.25 --annotate --labels yolo"
    command = f"count photos --model models/model.onnx {options}"
    run(f"{command} --out count-finished")
    interrupt(f"{command} --out count", Journal, "add", 2)
    interrupt("count photos --out count-bundled", Journal, "add", 2)


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "stored").mkdir()
        os.chdir(Path(scratch, "stored"))
        write_synthetic_dataset("data", train=6, val=2, test=1, size=128)
        torch.save, safetensors.torch.save = map(rounding, (torch.save, safetensors.torch.save))
        make_models()
        make_runs()
        make_counts()
        for bulky in ("*.engine", "latency.html", "worst.jpg", "curves.png", "precision_*.png"):
            for path in list(Path().rglob(bulky)):
                path.unlink()
        Path("commands.json").write_text(json.dumps(commands, indent=2))
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(Path().iterdir()):
                tar.add(path, filter=anonymous)
