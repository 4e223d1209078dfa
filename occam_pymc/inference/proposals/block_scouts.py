"""Search each block for mass that its mixture misses: other modes, and the ends of a bent ridge."""

from dataclasses import dataclass, replace

import numpy as np

from occam_pymc.arrays import Array, log_normal
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures
from occam_pymc.inference.proposals.scouts import pull
from occam_pymc.inference.structure.block_integrals import (
    block_uniforms,
    conditional,
    fresh_weights,
    log_integrals,
    weighted_choice,
)
from occam_pymc.inference.structure.hierarchy import Hierarchy

SCOUTS = 32
FEWEST_FOR_RIDGES = 3  # Effects. With fewer, a mixture's defensive draws reach all along one.


@dataclass(frozen=True)
class Scouts:
    """Metropolis chains in every block. Each column has its own `hubs`.

    Most start from the prior, and owe nothing to the proposal. Those that are `pulled` start from
    its largest weights, step in its `shapes`, and are drawn to where it is thin. `heights` is the
    log density less `floor`, which is the log of the block's integral.
    """

    hierarchy: Hierarchy
    hubs: Array
    floor: Array
    pulled: Array
    shapes: Array
    e: Array
    heights: Array
    reach: Array

    def moved(self, mixtures: BlockMixtures, steps: int, rng: np.random.Generator) -> Scouts:
        h, e, heights, reach = self.hierarchy, self.e, self.heights, self.reach
        group, pulled = h.group(self.hubs), self.pulled
        proposal = conditional(h, mixtures, self.hubs, group)

        def worth(e: Array, heights: Array) -> Array:
            if not pulled.any():
                return heights
            log_weights = heights - proposal.log_density(e[:, None])[0]
            return heights + pulled * pull(log_weights.clip(0))

        current = worth(e, heights)
        for step in range(steps):
            h.meter.on_stage("searching the blocks", step / steps)
            tried = e + reach * stacks.times(self.shapes, rng.standard_normal(e.shape))
            z = group.centre + group.spread * tried
            new = np.add(*h.log_factors(self.hubs, z[:, None]))[0] - self.floor
            offered = worth(tried, new)
            is_taken = offered > current - rng.standard_exponential(new.shape)
            e, heights = np.where(is_taken, tried, e), np.where(is_taken, new, heights)
            current = np.where(is_taken, offered, current)
            reach = np.minimum(reach * np.where(is_taken, 1.4, 0.85), 1)  # A third are taken.
        return replace(self, e=e, heights=heights, reach=reach)

    @property
    def _surroundings(self) -> Array:
        """The factor of a normal that the density around each scout resembles."""
        return self.shapes * np.where(self.pulled, 1, self.reach)

    def masses(self, mixtures: BlockMixtures, least_weight: float) -> Array:
        """About how much of its block lies around each scout, where weights are that large."""
        proposal = conditional(self.hierarchy, mixtures, self.hubs, self.hierarchy.group(self.hubs))
        is_gap = self.heights - proposal.log_density(self.e[:, None])[0] > np.log(least_weight)
        log_volumes = stacks.log_diagonal(self._surroundings) - len(self.e) * log_normal(0.0)
        return np.where(is_gap, np.exp((self.heights + log_volumes).clip(max=0)), 0)

    def patched(self, mixtures: BlockMixtures, masses: Array) -> BlockMixtures:
        """With a component at each block's heaviest scout."""
        h, group = self.hierarchy, self.hierarchy.group(self.hubs)
        u, factors = mixtures.cavity.whitened(
            group.mean + stacks.times(group.factor, self.e),
            stacks.product(group.factor, self._surroundings),
        )
        u = u - mixtures.slopes @ (self.hubs[:, h.shared] - mixtures.centre).T
        best, has_gap = masses.argmax(axis=1)[:, None], masses.any(axis=1)[:, None]
        factors = np.take_along_axis(factors, best[None, None], 3)
        covariances = stacks.product(factors, stacks.transposed(factors))
        inverse = stacks.inverse_of_lower(stacks.cholesky(covariances))
        precisions = stacks.identity(inverse) + stacks.product(stacks.transposed(inverse), inverse)
        shares = (has_gap & np.isfinite(precisions).all(axis=(0, 1))) / 4
        return mixtures.joined(np.take_along_axis(u, best[None], 2), precisions, shares)

    def place(self, masses: Array) -> Array:
        """The whole point of the heaviest scout."""
        group, (block, column) = (
            self.hierarchy.group(self.hubs),
            np.argwhere(masses == masses.max())[0],
        )
        e = np.where(np.arange(len(masses))[:, None] == block, self.e, 0)
        return self.hierarchy.points(self.hubs, (group.centre + group.spread * e)[:, None])[column]


def scouts_for(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, rng: np.random.Generator
) -> Scouts:
    """At their starting points."""
    (k, n), hubs = h.columns.shape, rng.choice(hubs, SCOUTS)
    group, pulled = h.group(hubs), (np.arange(SCOUTS) % 2 == 1) & (k >= FEWEST_FOR_RIDGES)
    z, log_weights = fresh_weights(h, mixtures, hubs, block_uniforms(h, 8, SCOUTS, rng))
    floor = log_integrals(log_weights) - np.log(group.spread).sum(axis=0)
    chosen = np.take_along_axis(z, weighted_choice(2 * log_weights, 0, rng)[None], 1)[:, 0]
    e = np.where(pulled, (chosen - group.centre) / group.spread, rng.normal(0, 1.5, chosen.shape))

    proposal = conditional(h, mixtures, hubs, group)
    nearest = proposal.log_parts(e[:, None])[:-1, 0].argmax(axis=0)
    own = np.take_along_axis(proposal.inverse_roots, nearest[None, None], 2)[:, :, 0]
    shapes = np.where(pulled, stacks.transposed(own), stacks.identity(own))
    points = (group.centre + group.spread * e)[:, None]
    heights = np.add(*h.log_factors(hubs, points))[0] - floor
    return Scouts(h, hubs, floor, pulled, shapes, e, heights, np.full((n, SCOUTS), 0.5))
