import json
import time

import onnx
import pytest
from onnx import TensorProto, helper

from tests.export.fake_gpu import fake_gpu  # noqa: F401
from tests.export.models import SIZE, exported, wheatedge
from wheatedge.bench.latency import sweep
from wheatedge.bench.latency.case import Case, Timing
from wheatedge.bench.latency.measure import measure
from wheatedge.bench.latency.report import read_results
from wheatedge.bench.latency.sweep import Sweep, bench_latency
from wheatedge.cli.main import app
from wheatedge.errors import WheatedgeError
from wheatedge.system.device import find_gpu

BRIEF = Timing(seconds=0.01)


def foreign_model(path, shape):
    """Somebody else's model, with a float input."""
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "theirs", *ends)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(sweep, "_measure_apart", lambda case, *_: measure(case, BRIEF, time.time()))


def deploy(out, *options):
    app(["deploy", str(exported()), "--out", str(out), *options], standalone_mode=False)


def test_the_commands_time_report_and_compare(tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    done = wheatedge("bench", "latency", exported(), "--seconds", 0.01, "--json", "--out", first)
    result = json.loads(done.stdout)
    assert result == json.loads(first.read_text())
    assert 0 < result["p50_ms"] <= result["p95_ms"] <= result["p99_ms"]
    stages = [result[name]["mean_ms"] for name in ("preprocess", "inference", "postprocess")]
    assert min(stages) > 0 and sum(stages) == pytest.approx(result["mean_ms"], rel=0.01)
    assert (
        result["photo"]["decode"]["p50_ms"] > 0 and result["machine"]["cpu"] in result["hardware"]
    )
    assert (result["on_gpu"], result["trained"], result["power"]) == (False, False, None)

    second.write_text(json.dumps([result | {"model": "<script>$x^$.onnx"}]))
    compared = wheatedge("bench", "compare", first, second, "--out", tmp_path / "both.html")
    assert "1.00x" in compared.stdout
    page = (tmp_path / "both.html").read_text()
    assert (
        "&lt;script&gt;$x^$.onnx" in page
        and "<script" not in page
        and "http" not in page.replace("http-equiv", "")
    )
    assert wheatedge("bench", "compare", first, "--out", second).returncode == 1


def test_a_sweep_covers_each_combination_that_a_model_allows(tmp_path, in_this_process):
    fixed = foreign_model(tmp_path / "fixed.onnx", (1, 3, 64, 64))
    open_sided = foreign_model(tmp_path / "open.onnx", ("n", 3, "h", "w"))
    results = bench_latency(
        [exported(), fixed, open_sided], Sweep([SIZE], [1, 2], ["fp32", "int8"])
    )
    assert [(r["precision"], r["size"], r["batch"], r["timed"]) for r in results] == [
        ("fp32", SIZE, 1, "frame to boxes"),
        ("fp32", SIZE, 2, "network alone"),
        ("int8", SIZE, 1, "frame to boxes"),
        ("int8", SIZE, 2, "network alone"),
        (None, 64, 1, "network alone"),
        (None, SIZE, 1, "network alone"),
        (None, SIZE, 2, "network alone"),
    ]


def test_an_ultralytics_style_engine_is_timed_by_events(tmp_path, fake_gpu):  # noqa: F811
    header = json.dumps({"imgsz": [64, 64]}).encode()
    plan = foreign_model(tmp_path / "theirs.onnx", (1, 3, 64, 64)).read_bytes()
    (tmp_path / "theirs.engine").write_bytes(len(header).to_bytes(4, "little") + header + plan)
    result = measure(Case("theirs", str(tmp_path / "theirs.engine"), False), BRIEF, time.time())
    assert (result["p50_ms"], result["size"], result["settings"]["cuda_graph"]) == (1.5, 64, True)


def test_deploy_times_the_engine_that_it_checked(tmp_path, fake_gpu, in_this_process, capsys):  # noqa: F811
    deploy(tmp_path / "out")
    assert capsys.readouterr().out.endswith(f"--model {tmp_path / 'out/model.engine'}\n")
    (result,) = read_results(tmp_path / "out/latency.json")
    assert (result["hardware"], result["precision"]) == (fake_gpu.gpu.name, "fp16")
    assert result["network"]["p50_ms"] == 1.5
    with pytest.raises(WheatedgeError, match="already exists"):
        deploy(tmp_path / "out")


def test_deploy_removes_only_what_it_wrote(tmp_path, fake_gpu, in_this_process):  # noqa: F811
    out, names = tmp_path / "out", ["model.engine", "model.engine.json", "latency.html"]
    deploy(out)
    deploy(out, "--target=cpu", "--overwrite")
    assert {path.name for path in out.glob("[!.]*")} == {"model.onnx", "latency.json", names[2]}
    for name in names:
        (out / name).write_text("mine")
    for target in ("cpu", "tensorrt"):
        deploy(out, f"--target={target}", "--overwrite")
        assert [path.read_bytes() for path in out.iterdir()].count(b"mine") == len(names)


@pytest.mark.skipif(find_gpu() is not None, reason="this machine has a GPU")
def test_deploy_without_a_gpu_does_not_report_the_engine_as_run(
    tmp_path, in_this_process, monkeypatch, capsys
):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setenv("WHEATEDGE_CACHE", str(tmp_path))
    deploy(tmp_path)
    said = capsys.readouterr().out
    assert "engine was not timed" in said
    assert said.endswith(f"--model {tmp_path / 'model.onnx'}\n")
    assert not read_results(tmp_path / "latency.json")[0]["on_gpu"]


@pytest.mark.parametrize("content", ["", "[]", "{}", "[1]", '{"model": "m", "size": "big"}'])
def test_other_json_is_not_taken_for_a_result(tmp_path, content):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(WheatedgeError, match="not a result"):
        read_results(tmp_path / "r.json")


def test_a_fault_in_the_timed_process_is_one_sentence(tmp_path):
    (tmp_path / "m.engine").write_text("rubbish")
    done = wheatedge("bench", "latency", tmp_path / "m.engine", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("Error: ") and "Traceback" not in done.stderr
