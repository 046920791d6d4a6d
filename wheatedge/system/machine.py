"""The machine's description. Everything here only reads."""

import platform
import re
import subprocess
from pathlib import Path
from typing import Any

from wheatedge.system.device import find_gpu
from wheatedge.system.limits import usable_cores


def describe_machine(gpu_index: int = 0) -> dict[str, Any]:
    gpu = find_gpu(gpu_index)
    cpu = _match(r"^Model name:\s*(.+)", _output("lscpu")) or platform.processor()
    return {
        "cpu": cpu or platform.machine(),
        "cores": usable_cores(),
        "gpu": gpu.name if gpu else None,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "jetson": describe_jetson(),
    }


def describe_jetson(root: Path = Path("/")) -> dict[str, Any] | None:
    """None on any other machine. A fact that the board does not give is None."""
    release = _text(root / "etc/nv_tegra_release")
    if not release:
        return None
    linux = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", release)
    jetpack = _output("dpkg-query", "--show", "--showformat=${Version}", "nvidia-jetpack")
    gpus = sorted(root.glob("sys/class/devfreq/*gpu*"))
    cpu = root / "sys/devices/system/cpu/cpu0/cpufreq"
    return {
        "board": _text(root / "proc/device-tree/model").rstrip("\0") or None,
        "jetpack": _match(r"([\d.]+)", jetpack),
        "jetson_linux": ".".join(linux.groups()) if linux else None,
        # By name, since the same number is another mode on another board.
        "power_mode": _match(r"Power Mode: *(.+)", _output("nvpmodel", "-q")),
        # Equal bounds mean that jetson_clocks has fixed the clock.
        "gpu_mhz_range": _range(gpus[0], "{}_freq", 1e6) if gpus else None,
        "cpu_mhz_range": _range(cpu, "scaling_{}_freq", 1e3),
        # It answers only to root.
        "jetson_clocks": _output("jetson_clocks", "--show") or None,
    }


def command_for_all_cores(root: Path = Path("/")) -> str | None:
    """What brings the cores that are offline back, or None if none is."""
    online, present = (
        _text(root / "sys/devices/system/cpu" / name) for name in ("online", "present")
    )
    if online == present:
        return None
    # The same mode has another number on another board.
    mode = _match(r"^< *POWER_MODEL ID=(\d+) NAME=MAXN", _text(root / "etc/nvpmodel.conf"))
    return f"sudo nvpmodel -m {mode}" if mode else f"sudo chcpu --enable {present}"


def name_machine(machine: dict[str, Any], on_gpu: bool) -> str:
    """The part of the machine that did the work, in a few words."""
    jetson = machine["jetson"]
    processor = machine["gpu"] if on_gpu else f"{machine['cpu']}, {machine['cores']} cores"
    if jetson:
        parts = jetson["board"], jetson["power_mode"], None if on_gpu else processor
        return ", ".join(filter(None, parts)) or processor
    return processor


def peak_memory_mb() -> float | None:
    """This process's, on Linux. Not `ru_maxrss`, which starts from the parent's."""
    peak = _match(r"VmHWM:\s*(\d+) kB", _text(Path("/proc/self/status")))
    return int(peak) * 1024 / 1e6 if peak else None


def _range(folder: Path, pattern: str, per_mhz: float) -> list[int] | None:
    bounds = [_text(folder / pattern.format(end)) for end in ("min", "max")]
    return [round(int(bound) / per_mhz) for bound in bounds] if all(bounds) else None


def _match(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.MULTILINE)
    return found[1].strip() if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8").strip()
    except OSError:
        return ""


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
