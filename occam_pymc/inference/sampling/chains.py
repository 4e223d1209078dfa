"""What MCMC chains are worth."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, array_stats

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

    def doubts(self) -> list[str]:
        """Reasons to think that these draws do not represent the posterior."""
        doubts = []
        if self.divergences:
            doubts.append(
                f"{self.divergences:,} of the {len(self.points):,} posterior draws diverged. "
                "Sample again with a higher target_accept, or reparameterise."
            )
        if len(self.points) < FEWEST_DRAWS:
            return [
                *doubts,
                f"There are only {len(self.points)} posterior draws. Pass 2,000 or more.",
            ]
        rhat, ess = self._worst_mixing()
        if not rhat <= WORST_RHAT:
            doubts.append(
                f"The chains disagree (R-hat {rhat:.2f}). Run them for longer, or reparameterise."
            )
        elif ess < FEWEST_EFFECTIVE:
            doubts.append(
                f"The posterior draws are worth only {ess:.0f} independent ones. Draw more."
            )
        return doubts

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
