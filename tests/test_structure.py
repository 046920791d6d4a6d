"""Promises about the package as a whole."""

import ast
import subprocess
import sys
from pathlib import Path

import wheatedge
from wheatedge.options import tomllib

CHECKOUT = Path(wheatedge.__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]


def python(source, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", source, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def folder_of(package):
    return CHECKOUT / ("" if package in ("bench", "export", "kernels") else "wheatedge") / package


def test_the_import_contract_names_every_module_of_the_packages_that_span_layers():
    contract = PROJECT["importlinter"]["contracts"][0]
    named = {name.strip() for layer in contract["layers"] for name in layer.split("|")}
    for package in contract["exhaustive_ignores"]:
        modules = [path for path in folder_of(package).glob("[a-z]*") if path.suffix in ("", ".py")]
        assert modules
        assert {f"{package}.{path.stem}" for path in modules} <= named


def test_type_checkers_are_shown_the_names_that_are_really_given():
    shown = {
        node.names[0].asname: node.module.removeprefix("wheatedge.")
        for node in ast.walk(ast.parse(Path(wheatedge.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.names[0].asname
    }
    assert shown == wheatedge._MODULE_OF


def test_describing_the_machine_imports_nothing_heavy():
    modules = python(
        "import sys, wheatedge.system.doctor.findings;"
        "from wheatedge.system import device, machine;"
        "machine.describe_machine(); device.resolve_device('cpu'); print(*sys.modules)"
    )
    assert not {"cv2", "onnx", "onnxruntime", "torch", "numba"} & set(modules.split())


def test_counting_and_loading_need_no_call_that_only_linux_has(tmp_path, monkeypatch):
    """The libraries are loaded first, since they look for these calls on the platform's word."""
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path / "cache"))
    source = """
import os, sys, numba, psutil, torch
del os.sched_getaffinity, os.posix_fallocate
import wheatedge
from wheatedge.data.synthetic import write_synthetic_dataset
data = write_synthetic_dataset(sys.argv[1], 2, 1, 0, 64)
options = {"size": 32, "batch_size": 2, "device": "cpu", "path": "thin"}
print(len(wheatedge.count(data, scale=1)))
print(len(list(wheatedge.Loader(data, cache="disk", **options))))
"""
    assert python(source, tmp_path / "data").split() == ["3", "1"]


def test_the_version_is_printed():
    printed = python("from wheatedge.cli.main import main; main()", "--version")
    assert printed == f"wheatedge {wheatedge.__version__}\n"


def test_importing_changes_no_setting_of_another_library():
    source = """
import csv, logging, os, warnings, cv2, matplotlib, numpy, onnxruntime, simplejpeg, PIL.Image
import faster_coco_eval
def settings():
    limits = csv.field_size_limit(), PIL.Image.MAX_IMAGE_PIXELS, cv2.getNumThreads()
    return repr((limits, warnings.filters, logging.root.handlers, os.environ, numpy.geterr()))
before = settings()
from wheatedge import count, evaluate, load_dataset
print(settings() == before)
"""
    assert python(source) == "True\n"
