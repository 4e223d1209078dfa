"""How much work the default route does before any diagnostic asks for more."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.inference.meter import Meter

CHAINS = 4  # Populations are multiples of this, so that their draws can be laid out as chains.
FEWEST_PLANNED = 1536  # Draws of a proposal. Fewer would not show a gap in its tails.


@dataclass(frozen=True)
class Effort:
    prior_draws: int
    particles: int
    proposal_draws: int
    care: float = 1.0
    rounds: int = 1
    growth: int = 8  # How far the population may grow where moves are slow.

    def planned_draws(self, needed: float) -> float:
        """Beyond what the target needs, draws are cheap beside the search that came before."""
        return max(
            needed,
            float(np.clip(6 * needed, self.proposal_draws / 4, self.proposal_draws)),
            FEWEST_PLANNED,
        )

    def raised(self) -> Effort:
        return Effort(
            2 * self.prior_draws,
            3 * self.particles,
            self.proposal_draws,
            2 * self.care,
            self.rounds + 2,
        )


def first_effort(meter: Meter, target_se: float) -> Effort:
    """Full effort, unless the target is loose or each evaluation is dear."""
    target = meter.target
    scale = max(1 / 8, min(1.0, (0.025 / target_se) ** 2, 2000 / target.cost))
    particles = max(int(1024 * scale), 256, 30 * target.dimension)
    proposal_draws = int(49_152 * min(1.0, (0.01 / target_se) ** 2, 200 / target.cost))
    return Effort(
        max(int(8192 * scale), 2 * particles), particles, max(proposal_draws, FEWEST_PLANNED)
    )
