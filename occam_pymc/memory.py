"""Refuse work whose result cannot fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_memory(needed: float, what: str, cure: str) -> None:
    """`what` is to take `needed` bytes."""
    if needed > (most := min(psutil.virtual_memory().total, *_caps(), float("inf"))):
        raise ValueError(
            f"{what} would take about {needed / 1e9:,.1f} GB, and this machine or container has "
            f"{most / 1e9:,.1f} GB. {cure}"
        )


def _caps() -> Iterator[int]:
    """The limits of this process's Linux control groups and their parents, which psutil ignores."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            version_1 = GROUPS / controllers / folder / "memory.limit_in_bytes"
            with suppress(OSError, ValueError):  # No such file, or "max".
                yield int(
                    (version_1 if controllers else GROUPS / folder / "memory.max").read_text()
                )
