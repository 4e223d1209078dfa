"""Search each block for mass that its mixture misses."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, log_normal
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures
from occam_pymc.inference.structure.block_integrals import (
    block_uniforms,
    conditional,
    fresh_weights,
    log_integrals,
)
from occam_pymc.inference.structure.hierarchy import Hierarchy

SCOUTS = 32


@dataclass(frozen=True)
class Scouts:
    """Metropolis chains in every block, from its prior: draws that owe nothing to the proposal.

    Each column has its own `hubs`. `heights` is the log density over the block's integral.
    """

    hierarchy: Hierarchy
    hubs: Array
    e: Array
    heights: Array
    reach: Array

    def masses(self, mixtures: BlockMixtures, least_weight: float) -> Array:
        """About how much of its block lies around each scout, where weights are that large."""
        proposal = conditional(self.hierarchy, mixtures, self.hubs, self.hierarchy.group(self.hubs))
        is_gap = self.heights - proposal.log_density(self.e[:, None])[0] > np.log(least_weight)
        log_volumes = len(self.e) * (np.log(self.reach) - log_normal(0.0))
        return np.where(is_gap, np.exp((self.heights + log_volumes).clip(max=0)), 0)

    def patched(self, mixtures: BlockMixtures, masses: Array) -> BlockMixtures:
        """With a component at each block's heaviest scout."""
        h, group = self.hierarchy, self.hierarchy.group(self.hubs)
        u, _ = mixtures.cavity.whitened(
            group.mean + stacks.times(group.factor, self.e), group.factor
        )
        u = u - mixtures.slopes @ (self.hubs[:, h.shared] - mixtures.centre).T
        best, has_gap = masses.argmax(axis=1)[:, None], masses.any(axis=1)[:, None]
        precisions = stacks.identity(group.factor) * (
            1 + np.take_along_axis(self.reach, best, 1) ** -2
        )
        return mixtures.joined(np.take_along_axis(u, best[None], 2), precisions, has_gap / 4)

    def place(self, masses: Array) -> Array:
        """The whole point of the heaviest scout."""
        group, (block, column) = (
            self.hierarchy.group(self.hubs),
            np.argwhere(masses == masses.max())[0],
        )
        e = np.where(np.arange(len(masses))[:, None] == block, self.e, 0)
        return self.hierarchy.points(self.hubs, (group.centre + group.spread * e)[:, None])[column]


def scout_blocks(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, rng: np.random.Generator
) -> Scouts:
    (k, n), hubs = h.columns.shape, rng.choice(hubs, SCOUTS)
    centre, spread, _, _ = h.group(hubs)
    _, log_weights = fresh_weights(h, mixtures, hubs, block_uniforms(h, 8, SCOUTS, rng))
    floor = log_integrals(log_weights) - np.log(spread).sum(axis=0)

    def heights_at(e: Array) -> Array:
        return np.add(*h.log_factors(hubs, (centre + spread * e)[:, None]))[0] - floor

    e, reach = 1.5 * rng.standard_normal((k, n, SCOUTS)), np.full((n, SCOUTS), 0.5)
    heights = heights_at(e)
    for step in range(steps := 20 + 12 * k):
        h.meter.on_stage("searching the blocks", step / steps)
        new = heights_at(tried := e + reach * rng.standard_normal(e.shape))
        is_taken = new > heights - rng.standard_exponential(new.shape)
        e, heights = np.where(is_taken, tried, e), np.where(is_taken, new, heights)
        reach = np.minimum(reach * np.where(is_taken, 1.4, 0.85), 1)  # A third are taken.
    return Scouts(h, hubs, e, heights, reach)
