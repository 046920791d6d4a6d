"""Everything that must be the same for a count to resume, as plain values."""

import ast
import json
from dataclasses import asdict
from typing import Any

from wheatedge import __version__, bundled
from wheatedge.field.options import CountOptions
from wheatedge.files import checksum
from wheatedge.inference.detector import Detector

Settings = dict[str, Any]
"""By the options' names, with the checksum of its file for `model`. Journals store these names.

Options that are off are left out, so that a new option does not orphan the journals before it.
"""


def settings_of(detector: Detector, options: CountOptions) -> Settings:
    model = checksum(detector.path) if detector.path else None
    return _plain(model, detector.threshold, detector.scale, asdict(options))


def record_of(detector: Detector, options: CountOptions) -> dict[str, Any]:
    """`run.json`, which says how a folder's counts were made."""
    path = detector.path
    is_bundled = path == bundled.locate_for(bundled.NAME, detector.device)
    return {
        "wheatedge": __version__,
        "model": bundled.NAME if is_bundled else path and str(path),
        "model_sha256": path and checksum(path),
        "precision": detector.info.precision,
        "device": detector.device,
        "options": {"threshold": detector.threshold, "scale": detector.scale, **asdict(options)},
    }


def parse_settings(text: str) -> Settings:
    if text.startswith("{"):
        return json.loads(text)
    # Release 0.1.0 stored the `repr` of a tuple, with the model's description second.
    parts: Any = ast.parse(text, mode="eval").body
    model, _, threshold, scale, options = parts.elts
    given = {option.arg: _literal(option.value) for option in options.keywords}
    given["photo_area"] = given.pop("plot_area", None)
    return _plain(_literal(model), _literal(threshold), _literal(scale), given)


def how_to_match(begun: Settings, now: Settings) -> str:
    """What a command with the settings `now` must change, to go on from `begun`."""
    changes = []
    for name in begun | now:
        flag, value = "--" + name.replace("_", "-"), begun.get(name)
        if value == now.get(name):
            continue
        if value is None:
            changes.append(f"no {flag}")
        elif name == "model":
            changes.append(
                f"--model naming the earlier model's file (its SHA-256 begins {value[:12]}; "
                "for bundled, it is wheatedge/bundled/model.onnx, or model.int8.onnx beside it, "
                "of the release that began the count)"
            )
        else:
            changes.append(flag if value is True else f"{flag} {value}")
    return " and ".join(changes)


def _plain(model: str | None, threshold: float, scale: float | None, options: Settings) -> Settings:
    settings = {"model": model, "threshold": threshold, "scale": scale, **options}
    given = {name: on for name, on in settings.items() if on is not None and on is not False}
    return json.loads(json.dumps(given, default=float))  # NumPy's numbers become Python's.


def _literal(node: ast.expr) -> Any:
    """NumPy 2 writes its numbers as calls, such as `np.float64(0.3)`."""
    return ast.literal_eval(node.args[0] if isinstance(node, ast.Call) else node)
