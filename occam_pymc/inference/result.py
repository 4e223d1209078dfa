"""What an estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from occam_pymc.arrays import Array


class Measurement(NamedTuple):
    value: float
    se: float

    def disagrees_with(self, other: "Measurement", errors: float, slack: float = 0.0) -> bool:
        return (
            not abs(self.value - other.value) <= errors * (self.se**2 + other.se**2) ** 0.5 + slack
        )


@dataclass(frozen=True)
class Result:
    """A log evidence, with posterior draws as `(chains, draws, dimension)`.

    `doubts` are reasons not to trust the error bar; `cautions` are reasons not to take the
    estimate as the one asked for; `notes` are only worth knowing.
    `running` holds rows of evaluations so far, estimate and error.
    """

    estimate: Measurement
    estimates: Mapping[str, Measurement]
    draws: Array
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    running: Array | None = field(default=None, repr=False)
    cautions: tuple[str, ...] = ()
