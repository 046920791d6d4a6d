"""The files that hold results."""

import json
from collections.abc import Sequence
from pathlib import Path

from wheatedge.bench.latency.tables import LatencyResult, as_text
from wheatedge.data.formats.text import FAULTS
from wheatedge.errors import WheatedgeError
from wheatedge.files import refuse_existing, write_text


def report_paths(out: Path, overwrite: bool) -> list[Path]:
    """The JSON file and the page. `out` names either, or a folder for both."""
    if out.suffix.lower() not in (".json", ".html"):
        if out.is_file():
            raise WheatedgeError(f"--out must be a folder, or end in .json or .html, not {out}.")
        out = out / "latency.json"
    paths = [out.with_suffix(".json"), out.with_suffix(".html")]
    for path in paths:
        refuse_existing(path, overwrite)
    return paths


def write_report(results: Sequence[LatencyResult], paths: Sequence[Path]) -> None:
    # Imported only now: Matplotlib takes a second to load.
    from wheatedge.bench.latency.page import render

    write_text(paths[0], as_json(results))
    write_text(paths[1], render(results))


def as_json(results: Sequence[LatencyResult]) -> str:
    """One result is an object, and several are an array of them."""
    return json.dumps(results[0] if len(results) == 1 else results, indent=2)


def read_results(path: Path) -> list[LatencyResult]:
    try:
        content = json.loads(path.read_bytes())
        results = content if isinstance(content, list) else [content]
        as_text([results[0], *results])  # Reads every figure that a report will.
        for result in results:
            if not (result["method"] and result["machine"] and result["timeline"]):
                raise ValueError
        return results
    except FAULTS as error:
        raise WheatedgeError(f"{path} is not a result of `wheatedge bench latency`.") from error
