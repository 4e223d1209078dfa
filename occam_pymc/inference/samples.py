"""Step one of a plan: draws of the posterior, with what a search adds to them."""

from dataclasses import dataclass, replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import STARVED, Check, skipped
from occam_pymc.inference.effort import Effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.result import Measurement
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import explore, find_lost_modes, search_prior
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.inference.structure.blocks import Blocks, factorises, find_blocks
from occam_pymc.inference.structure.symmetries import Fold, Group, first_fold

FEWEST_DIMENSIONS_IN_BLOCKS = 13  # Below this, a mixture follows a hierarchy's funnels by itself.


@dataclass(frozen=True)
class Sample:
    """Draws of the meter's target, which is folded if `fold` is given.

    The rest comes from SMC alone: its last state, its estimate, and the share that it had lost.
    """

    meter: Meter
    chains: Chains
    blocks: Blocks | None
    fold: Fold | None
    checks: tuple[Check, ...]
    population: Sweep | None = None
    proposal: Proposal | None = None
    smc: Measurement | None = None
    lost: float = 0.0


def blocks_of(meter: Meter, points: Array, rng: np.random.Generator) -> Blocks | None:
    is_large = meter.target.dimension >= FEWEST_DIMENSIONS_IN_BLOCKS
    return find_blocks(meter, points, rng) if is_large else None


def from_chains(
    meter: Meter, chains: Chains, group: Group | None, rng: np.random.Generator
) -> Sample:
    """Chains that sit in mirror modes agree once they are folded."""
    blocks = blocks_of(meter, chains.points, rng)
    if group and group.holds_at(meter, chains.points):
        fold, blocks = _fold_for(meter, group, chains.points, blocks, rng)
        if fold:
            chains = replace(chains, draws=fold.folded(chains.points).reshape(chains.draws.shape))
            return Sample(meter.on(fold.target), chains, blocks, fold, chains.checks())
    return Sample(meter, chains, blocks, None, chains.checks())


def by_tempering(
    meter: Meter, effort: Effort, group: Group | None, in_blocks: bool, rng: np.random.Generator
) -> Sample:
    """SMC from the prior, and a search for the modes that it lost."""
    first = first_fold(group, meter.target) if group else None
    tempering, prior_draws = explore(meter.on(first.target) if first else meter, effort, rng)
    points, fold = tempering.draws.points, None
    if group and not group.holds_at(meter, points):
        return by_tempering(meter, effort, None, in_blocks, rng)
    blocks = blocks_of(meter, points, rng) if in_blocks else None
    if group and first:
        fold, blocks = _fold_for(meter, group, points, blocks, rng)
        meter = meter.on(fold.target) if fold else meter
        draws, last = (
            meter.evaluate(fold.folded(x) if fold else first.unfolded(x, rng))
            for x in (points, tempering.last.particles.points)
        )
        worth = np.full(len(draws), len(last) / len(draws))
        size, funnel = len(tempering.proposal.mixture), has_funnel_shape(meter.target)
        proposal = fit_proposal(meter.target, draws.points, worth, size, funnel=funnel)
        tempering = replace(tempering, draws=draws, last=Sweep(last), proposal=proposal)
        prior_draws = search_prior(meter, int(min(len(prior_draws), meter.remaining / 4)), rng)
    proposal, population, lost = find_lost_modes(meter, tempering, prior_draws, effort, rng)
    points = population.particles.points if lost else tempering.draws.points
    return Sample(
        meter,
        Chains(points[None]),
        blocks_of(meter, points, rng) if blocks and lost else blocks,
        fold,
        (skipped("modes", STARVED),) if lost is None else (),
        population,
        proposal,
        Measurement(tempering.log_evidence, tempering.se),
        lost or 0.0,
    )


def _fold_for(
    meter: Meter, group: Group, points: Array, blocks: Blocks | None, rng: np.random.Generator
) -> tuple[Fold | None, Blocks | None]:
    """The fold that suits these draws if they have mirror modes, and the blocks that it leaves."""
    columns = blocks.hubs if blocks else list(range(points.shape[1]))
    if (usable := group.on(columns) if blocks else group) is None:
        return None, blocks
    if not usable.has_valleys(meter, points):
        return None, blocks
    fold = first_fold(usable, meter.target).fitted(points, columns)
    if blocks and not factorises(meter.on(fold.target), blocks, fold.folded(points), rng):
        blocks = None
    return fold, blocks
