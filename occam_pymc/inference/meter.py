"""Every evaluation of a target passes through here: it is counted, cleaned and budgeted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.reading.protocol import Target

ELEMENTS_PER_CALL = 2**24  # Between two reports of progress.

type OnStage = Callable[[str, float], None]  # Is told of a stage, and the share of it that is done.


@dataclass(frozen=True)
class Particles:
    """Points with their densities. Where a density was undefined, it stands as -inf."""

    points: Array
    log_prior: Array
    log_likelihood: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array | slice) -> Particles:
        return Particles(self.points[rows], self.log_prior[rows], self.log_likelihood[rows])

    def log_density(self, temperature: float = 1.0) -> Array:
        return self.log_prior + temperature * self.log_likelihood

    def where(self, replaced: Array, other: Particles) -> Particles:
        return Particles(
            np.where(replaced[:, None], other.points, self.points),
            np.where(replaced, other.log_prior, self.log_prior),
            np.where(replaced, other.log_likelihood, self.log_likelihood),
        )


def pooled(batches: Sequence[Particles]) -> Particles:
    return Particles(
        np.concatenate([batch.points for batch in batches]),
        np.concatenate([batch.log_prior for batch in batches]),
        np.concatenate([batch.log_likelihood for batch in batches]),
    )


class BudgetSpentError(Exception):
    """The next evaluations would pass the budget, so they were not made."""


class Meter:
    """A target with a budget of evaluations, which is enforced here and nowhere else."""

    def __init__(
        self,
        target: Target,
        budget: float,
        report: Callable[[int], None] = lambda count: None,
        whole: Meter | None = None,
        on_stage: OnStage = lambda stage, share: None,
    ) -> None:
        self.target, self.budget, self.report, self._whole = target, budget, report, whole
        self.on_stage: OnStage = whole.on_stage if whole else on_stage
        self.used = 0
        self.undefined = 0

    @property
    def remaining(self) -> float:
        return min(self.budget - self.used, self._whole.remaining if self._whole else np.inf)

    @property
    def total(self) -> int:
        """The evaluations of the whole job that this meter is a part of."""
        return self._whole.total if self._whole else self.used

    def part(self, budget: float) -> Meter:
        """A meter whose evaluations count here too."""
        return Meter(self.target, budget, whole=self)

    def on(self, target: Target) -> Meter:
        """Another target, on this budget."""
        return Meter(target, self.remaining, whole=self)

    def charge(self, count: int, undefined: int = 0) -> None:
        if count > max(self.remaining, 0):
            raise BudgetSpentError
        self.used += count
        self.undefined += undefined
        if self._whole:
            self._whole.charge(count, undefined)
        self.report(count)

    def raw(self, points: Array) -> tuple[Array, Array]:
        """The target's two factors, NaN and +inf included."""
        step = max(1, ELEMENTS_PER_CALL // self.target.cost)
        log_prior, log_likelihood = np.empty((2, len(points)))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            self.charge(len(points[rows]))
            log_prior[rows], log_likelihood[rows] = self.target.log_density(points[rows])
        return log_prior, log_likelihood

    def evaluate(self, points: Array) -> Particles:
        finite = np.abs(points).max(axis=1, initial=0) < 1e100
        if not finite.all():
            points = np.where(finite[:, None], points, 0.0)
        log_prior, log_likelihood = self.raw(points)
        self.charge(0, int(np.count_nonzero(finite & is_undefined(log_prior, log_likelihood))))
        alive = finite & np.isfinite(log_prior) & np.isfinite(log_likelihood)
        return Particles(points, *np.where(alive, [log_prior, log_likelihood], -np.inf))

    def weigh(self, points: Array, log_proposal: Array) -> tuple[Particles, Array]:
        """Draws from a proposal, with their log importance weights."""
        draws = self.evaluate(points)
        height = draws.log_density()
        return draws, np.subtract(height, log_proposal, out=height, where=height > -np.inf)


def is_undefined(log_prior: Array, log_likelihood: Array) -> Array:
    """NaN or +inf, at a point that the other factor does not rule out."""
    ruled_out = (log_prior == -np.inf) | (log_likelihood == -np.inf)
    return ~ruled_out & ~(np.isfinite(log_prior) & np.isfinite(log_likelihood))
