"""What an estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import Check, doubts_of


class Measurement(NamedTuple):
    value: float
    se: float

    def disagrees_with(self, other: Measurement, errors: float, slack: float = 0.0) -> bool:
        return (
            not abs(self.value - other.value) <= errors * (self.se**2 + other.se**2) ** 0.5 + slack
        )


class Attempt(NamedTuple):
    """A plan that ran. `outcome` says what stood against it, if anything."""

    plan: str
    n_evaluations: int
    outcome: str


@dataclass(frozen=True)
class Result:
    """A log evidence, with posterior draws as `(chains, draws, dimension)`.

    `cautions` are reasons not to take the estimate as the one asked for; `notes` are only worth
    knowing. `running` holds rows of evaluations so far, estimate and error. `plan` names the one
    of the `attempts` that gave the estimate.
    """

    estimate: Measurement
    estimates: Mapping[str, Measurement]
    draws: Array
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    running: Array | None = field(default=None, repr=False)
    cautions: tuple[str, ...] = ()
    plan: str = ""
    attempts: tuple[Attempt, ...] = ()
    has_mirror_modes: bool = False

    @property
    def doubts(self) -> tuple[str, ...]:
        """Reasons not to trust the error bar."""
        return doubts_of(self.checks)
