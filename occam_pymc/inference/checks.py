"""Diagnostics. One that has something to say against an estimate makes it unreliable."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from occam_pymc.arrays import Array

STARVED = "max_evaluations ran out before the posterior had been explored. Raise it."


@dataclass(frozen=True)
class Check:
    """`doubt` is empty if it passed, or was skipped and does not matter.

    `place` is a point that shows what the doubt is about.
    """

    name: str
    status: Literal["passed", "failed", "skipped"]
    value: float = np.nan
    limit: float = np.nan
    doubt: str = ""
    place: Array | None = field(default=None, compare=False)


def at_most(name: str, value: float, limit: float, doubt: str, place: Array | None = None) -> Check:
    if value <= limit:
        return Check(name, "passed", value, limit)
    return Check(name, "failed", value, limit, doubt, place)


def at_least(name: str, value: float, limit: float, doubt: str) -> Check:
    if value >= limit:
        return Check(name, "passed", value, limit)
    return Check(name, "failed", value, limit, doubt)


def skipped(name: str, doubt: str = "") -> Check:
    return Check(name, "skipped", doubt=doubt)


def doubts_of(checks: Iterable[Check]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check.doubt for check in checks if check.doubt))
