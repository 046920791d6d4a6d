import os
import sys
import time

import numpy as np
import pytest

from wheatedge.bench.latency.statistics import power, slowdown, timeline
from wheatedge.system import tegrastats
from wheatedge.system.machine import describe_jetson

LINE = (
    "RAM 2000/7485MB (lfb 1x4MB) CPU [9%@729,off] GR3D_FREQ 80%@[612] gpu@-256C cpu@51.5C/70C "
    "VDD_IN 8000mW/5000mW/9000mW VDD_SOC 1000mW/1000mW"
)


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Put a Python script on PATH under the name of one of a board's programs."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(name, source):
        (tmp_path / name).write_text(f"#!{sys.executable}\nimport sys, time\n{source}\n")
        (tmp_path / name).chmod(0o755)

    return install


def test_lines_that_owners_have_published(real_data):
    lines = (real_data / "formats/tegrastats.txt").read_text().splitlines()
    readings = [tegrastats.parse(line) for line in lines]
    assert [reading is None for reading in readings] == [line.startswith("#") for line in lines]
    assert [(r.watts, r.celsius, r.ram_mb, r.gpu_percent, r.gpu_mhz) for r in readings if r] == [
        (6.755, 44.562, 4321, 0, 0),
        (4.694, 46.812, 3083, 0, None),
        (19.78, 38.875, 105265, None, 314),
        (87.426, 63.281, 36529, None, None),
    ]


def test_present_values_are_taken_and_absent_sensors_are_not():
    assert tegrastats.parse(LINE) == (8.0, ("VDD_IN",), 51.5, 2000, 80, 612)
    assert tegrastats.parse("RAM 1/2MB gpu@-256C") == (None, (), None, 1, None, None)


def test_sampling_reads_a_running_program_and_ends_it(program):
    program("tegrastats", f"while True: print({LINE!r}, flush=True); time.sleep(0.01)")
    with tegrastats.sampling() as readings:
        deadline = time.monotonic() + 60
        while len(readings) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
    count = len(readings)
    time.sleep(0.05)
    assert len(readings) == count >= 3
    assert power(readings, images_per_second=200)["joules_per_image"] == pytest.approx(0.04)


def test_throttling_shows_in_the_ratio_and_the_timeline():
    milliseconds = np.repeat([4.0, 6.0], 500)
    ends = milliseconds.cumsum() / 1000
    cool = tegrastats.parse(LINE)
    points = timeline(ends, milliseconds, [(0.01, cool), (4.99, cool._replace(celsius=95))])
    assert slowdown(milliseconds) == 1.5
    assert [(p["p50_ms"], p["celsius"]) for p in (points[0], points[-1])] == [(4, 51.5), (6, 95)]


def test_a_board_is_described_by_queries_alone(tmp_path, program):
    assert describe_jetson(tmp_path) is None
    for name, text in {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n",
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano\0",
        "sys/class/devfreq/17000000.gpu/min_freq": "306000000\n",
        "sys/class/devfreq/17000000.gpu/max_freq": "1020000000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    program("nvpmodel", "assert sys.argv[1:] == ['-q']; print('NV Power Mode: MAXN_SUPER\\n2')")
    program("jetson_clocks", "assert sys.argv[1:] == ['--show']; print('locked')")
    program("dpkg-query", "print('6.2+b77')")
    assert describe_jetson(tmp_path) == {
        "board": "NVIDIA Jetson Orin Nano",
        "jetpack": "6.2",
        "jetson_linux": "36.4.3",
        "power_mode": "MAXN_SUPER",
        "gpu_mhz_range": [306, 1020],
        "cpu_mhz_range": None,
        "jetson_clocks": "locked",
    }
