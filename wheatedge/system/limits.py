"""What this process may use, which in a container or a cluster's job is less than the host has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that the process may run on, or its CPU quota rounded up if that is smaller."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    quotas = (
        *cgroup_limits(root, "", "cpu.max"),
        *cgroup_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    )
    return min(limits + [math.ceil(quota / period) for quota, period in quotas if quota > 0])


def cgroup_limits(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group that holds this process and sets them.

    `controller` is a folder of version 1, or empty for version 2. Only Linux has any.
    """
    groups, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup" / controller
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in controllers.split(",") else ():
            with suppress(OSError, ValueError):  # No such file, or "max".
                texts = [(mount / folder / name).read_text() for name in names]
                yield [int(word) for text in texts for word in text.split()]
