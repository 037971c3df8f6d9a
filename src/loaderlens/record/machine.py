"""The cores and memory that this process may really use."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Those that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # the quota is "max" where there is none
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1


def usable_bytes() -> int:
    """The machine's memory, within a container's limit."""
    limits = [int(psutil.virtual_memory().total)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int((_CGROUP / name).read_text()))
    return min(limits)
