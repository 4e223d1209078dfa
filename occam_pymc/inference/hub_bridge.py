"""The plan for a hierarchy: fit the blocks and explore the hubs in turn, then bridge the hubs."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.bridge import AIM
from occam_pymc.inference.checks import STARVED, Check, at_most, skipped
from occam_pymc.inference.effort import CHAINS, Effort, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.population_bridge import bridge_from_population
from occam_pymc.inference.proposals.block_adaptation import adapt_blocks, mixtures_of, polish_blocks
from occam_pymc.inference.proposals.block_scouts import Scouts, scouts_for
from occam_pymc.inference.proposals.flattening import followed
from occam_pymc.inference.proposals.proposal import Proposal
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import explore, find_lost_modes
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.inference.structure.centring import Centring, centring_for
from occam_pymc.inference.structure.hierarchy import Hierarchy, reference_of
from occam_pymc.inference.structure.reduction import ROUGH_POOL, Reduction
from occam_pymc.inference.structure.sizing import sized
from occam_pymc.inference.structure.symmetries import Fold, Group, first_fold

MOST_TURNS = 8  # Two or three are usual, and a vague prior takes more.
STEADY = 0.5  # A shift of the hubs, in standard deviations, that leaves the blocks' fit good.
GAP, OUT_OF_REACH = 100, 2000  # Weights, over their mean, that are seldom and never drawn.


def bridge_on_hubs(
    h: Hierarchy,
    draws: Array | None,
    group: Group | None,
    target_se: float,
    care: int,
    rng: np.random.Generator,
) -> tuple[Result, Fold | None]:
    """Start from the prior, or from a sampler's `draws`. The result's draws lie in the fold."""
    hubs = h.prior.draw_prior(1024, rng) if draws is None else h.split(draws)[0]
    hubs = hubs[np.abs(hubs).max(axis=1) < 1e100]
    h = h.near(hubs)
    mixtures = adapt_blocks(h, hubs, None if draws is None else mixtures_of(h, draws), rng)
    reduction = Reduction(h, mixtures, reference_of(hubs), rng, care=4**care)
    effort, d = replace(first_effort(reduction.meter, target_se), growth=1), hubs.shape[1]
    quick = replace(effort, care=min(1, 6 / d))  # Later turns mend what quick moves leave behind.
    found, lost = _explored(reduction.meter, quick, rng)
    hubs = found if draws is None else np.r_[rng.choice(hubs, len(found)), found]
    # Draws of the hubs are cheap beside what a poor proposal for them would cost.
    particles = max(effort.particles, 2 * d**2, 60 * d)
    effort = replace(effort, particles=particles, rounds=1 if d <= 6 else 3)
    if fold := _fold_for(reduction, group, hubs) if group else None:
        hubs = h.split(fold.folded(_embedded(h, hubs)))[0]
        reduction = replace(reduction, log_gain=lambda x: fold.log_gain(_embedded(h, x)))
    reduction, hubs = _settled(reduction, hubs, bool(lost or fold), effort.particles, target_se)
    early = _structure_check(h, fold, reduction.completed(rng.choice(hubs, 32)), rng)
    target_se = 1.0 if early.doubt else target_se  # The budget is better spent on the next plan.
    for _ in range(MOST_TURNS // 2):
        reduction, scouts, missed = _precise(reduction, before := hubs, target_se)
        centring, proposal, centred = _followed(reduction, hubs, particles // CHAINS * CHAINS)
        hubs, _ = centring.mapped(centred, to_hubs=True)
        # A part of a block that was missed can move the hubs to where more of it matters.
        shifts = np.abs(hubs.mean(axis=0) - before.mean(axis=0))
        if missed < 2 * target_se or (shifts <= STEADY * hubs.std(axis=0)).all():
            break

    meter = centring.on(reduction.meter)
    population = Sweep(meter.evaluate(centred))
    starved = (skipped("modes", STARVED),) if lost is None else ()
    sample = Sample(meter, Chains(centred[None]), None, starved, population, proposal)
    result = bridge_from_population(meter, sample, effort, target_se, rng)
    points = reduction.completed(centring.mapped(result.draws.reshape(-1, d), to_hubs=True)[0])
    checks = (
        *result.checks,
        _coverage_check(scouts, reduction, result.estimate.se),
        early if early.doubt else _structure_check(h, fold, points, rng),
    )
    draws = points.reshape(CHAINS, -1, points.shape[1])
    return replace(result, draws=draws, checks=checks), fold


def _explored(meter: Meter, effort: Effort, rng: np.random.Generator) -> tuple[Array, float | None]:
    """Rough draws of the hubs in every mode, and the share of the mass that SMC had lost."""
    tempering, prior_draws = explore(meter, effort, rng)
    proposal, population, lost = find_lost_modes(meter, tempering, prior_draws, effort, rng)
    if not lost:
        return tempering.draws.points, lost
    # The reduction is rough yet, so a mode that seems slight keeps some draws for now.
    found, _ = proposal.draw_at_random(effort.particles // 2, rng)
    return np.r_[population.particles.points, found], lost


def _followed(reduction: Reduction, hubs: Array, count: int) -> tuple[Centring, Proposal, Array]:
    centring = centring_for(reduction.hierarchy, reduction.mixtures, hubs, reduction.rng)
    centred, _ = centring.mapped(hubs, to_hubs=False)
    return centring, *followed(centring.on(reduction.meter), centred, count, reduction.rng)


def _settled(
    reduction: Reduction, hubs: Array, is_stale: bool, count: int, target_se: float
) -> tuple[Reduction, Array]:
    """Refit the blocks and move the hubs, until a refit leaves the hubs' density as it was."""
    for turn in range(MOST_TURNS):
        before, some = reduction.meter, reduction.rng.choice(hubs, 64)
        h = (reduction := reduction.moved(hubs)).hierarchy
        mixtures = adapt_blocks(h, hubs, reduction.mixtures, reduction.rng)
        reduction = replace(reduction, mixtures=mixtures, pilot_size=ROUGH_POOL * 2 ** min(turn, 2))
        if not h.can_pool:
            reduction = sized(reduction, hubs, (AIM * target_se) ** 2)
        changes = reduction.meter.evaluate(some).log_density() - before.evaluate(some).log_density()
        if changes.var() < 1.5 and (turn or not is_stale):
            break
        centring, _, centred = _followed(reduction, hubs, count)
        hubs, _ = centring.mapped(centred, to_hubs=True)
    return reduction, hubs


def _precise(
    reduction: Reduction, hubs: Array, target_se: float
) -> tuple[Reduction, Scouts, float]:
    """Fit the blocks as well as the target repays, and cover what scouts find beyond them.

    The largest share of a block that they found is returned too.
    """
    h, rng = (reduction := reduction.moved(hubs)).hierarchy, reduction.rng
    allowed, start, found = (AIM * target_se) ** 2, h.meter.used, 0.0
    mixtures, pool = polish_blocks(h, hubs, reduction.mixtures, allowed, rng)
    steps = 20 + 12 * len(h.columns)
    scouts = scouts_for(h, mixtures, hubs, rng).moved(mixtures, steps, rng)
    for _ in range(3):
        # The bridge samples small gaps by itself, so only those out of its reach add up.
        masses, unreached = scouts.masses(mixtures, GAP), scouts.masses(mixtures, OUT_OF_REACH)
        if masses.max() < target_se / 3 and unreached.max(axis=1).sum() < target_se / 10:
            break
        found, mixtures = max(found, masses.max()), scouts.patched(mixtures, masses)
        mixtures, pool = polish_blocks(h, hubs, mixtures, allowed, rng, h.meter.used - start)
        scouts = scouts.moved(mixtures, steps // 3, rng)  # The ridge may go on beyond the patch.
    return sized(replace(reduction, mixtures=mixtures), hubs, allowed, pool), scouts, found


def _embedded(h: Hierarchy, hubs: Array) -> Array:
    return h.points(hubs, np.zeros((len(h.columns), 1, len(h.blocks), 1)))


def _fold_for(reduction: Reduction, group: Group, hubs: Array) -> Fold | None:
    h = reduction.hierarchy
    if (usable := group.on(h.blocks.hubs)) is None:
        return None
    points = reduction.completed(reduction.rng.choice(hubs, 128))
    if not (usable.holds_at(h.meter, points) and usable.has_valleys(h.meter, points)):
        return None
    return first_fold(usable, h.meter.target).fitted(_embedded(h, hubs), h.blocks.hubs)


def _coverage_check(scouts: Scouts, reduction: Reduction, se: float) -> Check:
    masses = scouts.masses(reduction.mixtures, OUT_OF_REACH)
    doubt = (
        "A separate search found posterior mass that the proposal misses{where}. Rule it out "
        "with the prior if it makes no sense."
    )
    missed = masses.max(axis=1).sum()
    return at_most("coverage of blocks", missed, max(se, 0.005), doubt, scouts.place(masses))


def _structure_check(
    h: Hierarchy, fold: Fold | None, points: Array, rng: np.random.Generator
) -> Check:
    holds = h.holds_at(points, rng)
    if fold:
        some = points[::16]
        holds &= np.allclose(fold.log_gain(some), fold.log_gain(_embedded(h, h.split(some)[0])))
    doubt = "The parameters do not fall into independent blocks, as they seemed to."
    return at_most("structure", float(not holds), 0, doubt)
