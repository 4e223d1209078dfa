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
from occam_pymc.inference.structure.symmetries import Fold, Group, first_fold


@dataclass(frozen=True)
class Sample:
    """Draws of the meter's target, which is folded if `fold` is given.

    The rest comes from SMC alone: its last state, its estimate, and the share that a search found
    it to have lost.
    """

    meter: Meter
    chains: Chains
    fold: Fold | None
    checks: tuple[Check, ...]
    population: Sweep | None = None
    proposal: Proposal | None = None
    smc: Measurement | None = None
    lost: float | None = None


def from_chains(
    meter: Meter, chains: Chains, group: Group | None, rng: np.random.Generator
) -> Sample:
    """Chains that sit in mirror modes agree once they are folded."""
    is_symmetric = group and group.holds_at(meter, chains.points)
    if group and is_symmetric and (fold := _fold_for(meter, group, chains.points)):
        chains = replace(chains, draws=fold.folded(chains.points).reshape(chains.draws.shape))
        return Sample(meter.on(fold.target), chains, fold, chains.checks())
    return Sample(meter, chains, None, chains.checks())


def by_tempering(
    meter: Meter, effort: Effort, group: Group | None, rng: np.random.Generator
) -> Sample:
    """SMC from the prior, and a search for the modes that it lost."""
    first = first_fold(group, meter.target) if group else None
    tempering, prior_draws = explore(meter.on(first.target) if first else meter, effort, rng)
    points, fold = tempering.draws.points, None
    if group and not group.holds_at(meter, points):
        return by_tempering(meter, effort, None, rng)
    if group and first:
        fold = _fold_for(meter, group, points)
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
        fold,
        (skipped("modes", STARVED),) if lost is None else (),
        population,
        proposal,
        Measurement(tempering.log_evidence, tempering.se),
        lost or 0.0,
    )


def _fold_for(meter: Meter, group: Group, points: Array) -> Fold | None:
    """The fold that suits these draws, if they have mirror modes."""
    if not group.has_valleys(meter, points):
        return None
    return first_fold(group, meter.target).fitted(points, range(points.shape[1]))
