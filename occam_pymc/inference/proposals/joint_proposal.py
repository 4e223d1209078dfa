"""A block proposal with a mixture for its hubs, and as many inner draws as its blocks need."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, effective_size, resample
from occam_pymc.inference.bridge import AIM, Bridge, PosteriorSide, bridge_to_precision
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.block_proposal import BlockProposal
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.structure.blocks import one_block
from occam_pymc.reading.protocol import Target

FREE_ELEMENTS = 6_000_000  # Work that is too quick to be worth saving.
INNER_VARIANCE = 0.5  # Of the log weight, from the blocks' own draws.
GAUSSIAN_BLOCK_VARIANCE = 0.1
MAX_PAIRS = 256
MAX_HUB_COMPONENTS = 5
PILOT_DRAWS = 96
MAX_NEWTON_STEPS = 3
NEWTON_SAVING = 1.4
FEWEST_ADAPTED_PAIRS = 4


class JointProposal:
    """Draws hubs, and weighs each draw by the estimated integral over all blocks."""

    def __init__(
        self,
        meter: Meter,
        proposal: BlockProposal,
        points: Array,
        weights: Array,
        rng: np.random.Generator,
        most_pairs: int = MAX_PAIRS,
    ) -> None:
        self.meter, self.proposal, self.rng = meter, proposal, rng
        self.hubs = proposal.blocks.hubs
        self.of_hubs = _fit_hubs(meter.target, self.hubs, points, weights) if self.hubs else None
        self._drawn_pairs = 1
        count = int(min(PILOT_DRAWS, meter.remaining / 40))
        if len(proposal.blocks) > 1 and count > 8:
            pilot = points[resample(np.log(weights), count, rng)]
            self._plan_pairs(pilot, int(np.clip(meter.remaining / 4000, 1, most_pairs)))

    @property
    def pairs(self) -> int:
        """What one draw of the hubs costs, in pairs of evaluations."""
        return self._drawn_pairs + self.proposal.newton_pairs

    def _plan_pairs(self, pilot: Array, most_pairs: int) -> None:
        variances = self._block_variances(self.proposal, pilot)
        if variances is None:
            # A failed check in one block voids the terms of all, so they cannot be averaged apart.
            self.proposal = replace(
                self.proposal, blocks=one_block(self.meter, pilot[0], self.hubs)
            )
            return
        if variances.mean() > GAUSSIAN_BLOCK_VARIANCE:
            self.proposal = self.proposal.widened()
        # Where pairs are cheap, more of them guard the tails of the hubs, where blocks fit worst.
        allowed = INNER_VARIANCE * np.clip(self.meter.target.cost / 500, 0.3, 1)
        needed = self._try_newton_steps(pilot, variances.sum() / allowed, allowed, most_pairs)
        most_drawn = most_pairs - self.proposal.newton_pairs
        self._drawn_pairs = int(np.clip(np.ceil(needed), 1, most_drawn))

    def _try_newton_steps(self, pilot: Array, needed: float, allowed: float, most: int) -> float:
        """Take as many as clearly save work, and return the pairs that are still `needed`."""
        for steps in range(1, MAX_NEWTON_STEPS + 1):
            adapted = self.proposal.adapted(steps)
            cost = needed + self.proposal.newton_pairs
            room = cost / NEWTON_SAVING - adapted.newton_pairs
            if min(room, most - adapted.newton_pairs) < FEWEST_ADAPTED_PAIRS:
                break
            variances = self._block_variances(adapted, pilot)
            if variances is None or variances.sum() / allowed > room:
                break
            is_gaussian = variances.mean() < GAUSSIAN_BLOCK_VARIANCE
            self.proposal = adapted if is_gaussian else adapted.widened()
            needed = max(variances.sum() / allowed, FEWEST_ADAPTED_PAIRS)
        return needed

    def _block_variances(self, proposal: BlockProposal, pilot: Array) -> Array | None:
        """Of each block's estimate from one pair. None if some block is mostly impossible."""
        integrals, _ = proposal.integrate(self.meter, np.r_[pilot, pilot], 1, self.rng, False)
        if (np.isinf(integrals).mean(axis=0) > 0.5).any():
            return None
        # 2 tanh(gap / 2) is the difference between two estimates over their mean.
        gaps = np.nan_to_num(2 * np.tanh(np.subtract(*np.hsplit(integrals, 2)) / 2))
        return (gaps**2 / (2 - gaps**2 / 3)).mean(axis=1)

    def weigh(self, draws: Array) -> Array:
        """Log weights at posterior draws."""
        log_hubs = self.of_hubs.log_density(draws[:, self.hubs]) if self.of_hubs else 0.0
        return self._weighed(draws, log_hubs, given=True)[0]

    def _weighed(self, points: Array, log_hubs: Array | float, given: bool) -> tuple[Array, Array]:
        parts, drawn = self.proposal.integrate(
            self.meter, points, self._drawn_pairs, self.rng, given
        )
        return np.nan_to_num(parts.sum(axis=0) - log_hubs, nan=-np.inf, neginf=-np.inf), drawn

    def draw(self, count: int) -> tuple[Array, Array]:
        """Log weights of new hubs, and a whole point for each."""
        normals = self.rng.standard_normal((len(self.hubs), count))
        return self._from_normals(self.rng.random(count), normals)

    def _from_normals(self, uniforms: Array, normals: Array) -> tuple[Array, Array]:
        points = np.zeros((self.meter.target.dimension, len(uniforms))).T
        if not self.of_hubs:
            return self._weighed(points, 0.0, given=False)
        points[:, self.hubs], log_hubs = self.of_hubs.draw(uniforms, normals, self.rng)
        return self._weighed(points, log_hubs, given=False)

    def plan(self, pilot_log_weights: Array, target_se: float) -> float:
        """How many draws should reach the target."""
        variance = len(pilot_log_weights) / max(effective_size(pilot_log_weights), 1) - 1
        free = np.clip(FREE_ELEMENTS / self.meter.target.cost / (2 * self.pairs), 1536, 24_576)
        return float(max(free, variance / (AIM * target_se) ** 2))

    def bridge(self, side: PosteriorSide, planned: float, target_se: float) -> Bridge:
        return bridge_to_precision(
            self.meter,
            lambda uniforms, normals: self._from_normals(uniforms, normals)[0],
            side,
            max(1, len(self.hubs)),
            planned,
            target_se,
            self.rng,
            cost=2 * self.pairs,
            width=self.meter.target.dimension,
        )


def _fit_hubs(target: Target, hubs: list[int], points: Array, weights: Array) -> Proposal:
    """With crossed effects one set of them is among the hubs, and brings its own funnel."""
    above = tuple(k for k, column in enumerate(hubs) if column in target.hubs)
    among_hubs = replace(target, dimension=len(hubs), hubs=above)
    size = int(np.clip(weights.sum() / (8 * len(hubs) ** 2 + 200), 1, MAX_HUB_COMPONENTS))
    return fit_proposal(
        among_hubs, points[:, hubs], weights, size, funnel=has_funnel_shape(among_hubs), steps=8
    )
