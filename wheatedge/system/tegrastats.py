"""A Jetson's power and temperature, read from `tegrastats`. Nothing on the board is changed."""

import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

_INTERVAL_MS = 100
# A rail's later values are its average and its peak.
_RAIL = re.compile(r"(\w+) (\d+)mW/")
_SENSOR = re.compile(r"(\w+)@(-?[\d.]+)C\b")
_RAM = re.compile(r"\bRAM (\d+)/\d+MB")
_GPU = re.compile(r"GR3D_FREQ (?:(\d+)%)?(?:@\[?(\d+))?")
_NO_SENSOR = -256
# Orin Nano and NX; Thor; AGX Orin, which has no total, and whose memory rail is part of the third.
_RAILS_OF_TOTAL = (("VDD_IN",), ("VIN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))


class Reading(NamedTuple):
    watts: float | None
    rails: tuple[str, ...]
    """Those that `watts` is the sum of."""
    celsius: float | None
    """At the hottest sensor."""
    ram_mb: int
    gpu_percent: int | None
    gpu_mhz: int | None


def parse(line: str) -> Reading | None:
    """None if the line is not a reading."""
    ram = _RAM.search(line)
    if ram is None:
        return None
    milliwatts = {name: int(value) for name, value in _RAIL.findall(line)}
    rails = next((names for names in _RAILS_OF_TOTAL if milliwatts.keys() >= set(names)), ())
    degrees = [float(value) for _, value in _SENSOR.findall(line)]
    gpu = _GPU.search(line)
    percent, mhz = (int(text) if text else None for text in (gpu.groups() if gpu else ("", "")))
    return Reading(
        watts=sum(milliwatts[name] for name in rails) / 1000 if rails else None,
        rails=rails,
        celsius=max((value for value in degrees if value > _NO_SENSOR), default=None),
        ram_mb=int(ram[1]),
        gpu_percent=percent,
        gpu_mhz=mhz,
    )


@contextmanager
def sampling() -> Iterator[list[tuple[float, Reading]]]:
    """Yield a list that fills with (perf_counter, reading). Off a Jetson it stays empty."""
    readings: list[tuple[float, Reading]] = []
    if shutil.which("tegrastats") is None:
        yield readings
        return
    command = ["tegrastats", "--interval", str(_INTERVAL_MS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:

        def listen() -> None:
            for reading in filter(None, map(parse, process.stdout or ())):
                readings.append((perf_counter(), reading))

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield readings
        finally:
            # Not `tegrastats --stop`, which would end other people's too.
            process.terminate()
            listener.join()
