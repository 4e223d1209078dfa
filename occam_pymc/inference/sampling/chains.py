"""What MCMC chains are worth."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, array_stats
from occam_pymc.inference.checks import Check, at_least, at_most, skipped

FEWEST_DRAWS = 400
FEWEST_EFFECTIVE = 50
WORST_RHAT = 1.05
RANKED_COORDINATES = 4


@dataclass(frozen=True)
class Chains:
    """Posterior draws as `(chains, draws, dimension)`, and how many of them diverged."""

    draws: Array
    divergences: int = 0

    @property
    def points(self) -> Array:
        return self.draws.reshape(-1, self.draws.shape[-1])

    def checks(self) -> tuple[Check, ...]:
        """Whether these draws can stand for the posterior."""
        count = len(self.points)
        diverged = (
            f"{self.divergences:,} of the {count:,} posterior draws diverged. Reparameterise or, "
            "if the draws are yours, sample again with a higher target_accept."
        )
        few = f"There are only {count} posterior draws. Pass 2,000 or more."
        checks = (
            at_most("divergences", self.divergences, 0, diverged),
            at_least("draws", count, FEWEST_DRAWS, few),
        )
        if count < FEWEST_DRAWS:
            return (*checks, skipped("R-hat"), skipped("effective draws"))
        rhat, ess = self._worst_mixing()
        apart = f"The chains disagree (R-hat {rhat:.2f}). Run them for longer, or reparameterise."
        slow = f"The posterior draws are worth only {ess:.0f} independent ones. Draw more."
        return (
            *checks,
            at_most("R-hat", rhat, WORST_RHAT, apart),
            at_least("effective draws", ess, FEWEST_EFFECTIVE, slow),
        )

    def _worst_mixing(self) -> tuple[float, float]:
        """The worst rank-normalised, folded R-hat (Vehtari et al., 2021), and the ESS there."""
        half = self.draws.shape[1] // 2
        # ArviZ wants two chains, and splits each again.
        draws = (
            self.draws if len(self.draws) > 1 else self.draws[0, : 2 * half].reshape(2, half, -1)
        )
        coordinates = np.moveaxis(draws, -1, 0)
        rhats = array_stats().rhat(coordinates, method="rank")
        worst = coordinates[np.argsort(-rhats)[:RANKED_COORDINATES]]
        return float(np.max(rhats)), float(np.min(array_stats().ess(worst, method="bulk")))


def effective_draws(values: Array) -> float:
    """The effective size of `(chains, draws)` values, for their mean."""
    if values.shape[1] < 8 or np.ptp(values) == 0:
        return float(values.size)
    return float(
        np.clip(np.nan_to_num(array_stats().ess(values, method="mean"), nan=1), 1, values.size)
    )


def variance_of_mean(values: Array) -> float:
    return float(values.var() / effective_draws(values))
