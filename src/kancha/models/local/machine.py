"""What this process may use of the machine, which in a container is less than the machine has."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    """Physical cores: a second thread on a core slows matrix products down."""
    import psutil

    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if len(quota) == 2 and quota[0] > 0:
        limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def threads() -> int:
    """Small models are bound by memory, and gain little from more."""
    return min(cores(), 8)


def memory() -> int:
    """In bytes."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([total, *_numbers("memory.max"), *_numbers("memory/memory.limit_in_bytes")])


def _numbers(*files: str) -> list[int]:
    """Nothing when there is no such limit: the file is missing, or says `max`."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in (CGROUP / file).read_text().split()]
    return []
