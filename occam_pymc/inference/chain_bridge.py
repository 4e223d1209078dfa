"""Bridge sampling from MCMC draws: half of each chain shapes the proposal, and half bridges."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, effective_size, normalised, resample
from occam_pymc.inference.bridge import Bridge, PosteriorSide, bridge_result
from occam_pymc.inference.effort import CHAINS, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.population_bridge import Weigher, final_proposal
from occam_pymc.inference.proposals.block_proposal import BlockProposal, fit_blocks
from occam_pymc.inference.proposals.joint_proposal import JointProposal
from occam_pymc.inference.proposals.proposal import fit_proposal, has_funnel_shape
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.block_modes import Mode
from occam_pymc.inference.sampling.chains import effective_draws, variance_of_mean
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.inference.sampling.smc import next_temperature
from occam_pymc.inference.structure.blocks import one_block

LARGEST_MIXTURE_DIMENSION = 30
POLISH_ELEMENTS = 400_000
MAX_POLISH_ROUNDS = 24

type Gradient = Callable[[Meter, Array], Array | None]


def bridge_from_chains(
    meter: Meter, sample: Sample, gradient: Gradient, target_se: float, rng: np.random.Generator
) -> Result:
    """The evidence from draws that are taken as they are."""
    target, draws, blocks = meter.target, sample.chains.draws, sample.blocks
    half = draws.shape[1] // 2
    fitted, held = draws[:, :half].reshape(-1, target.dimension), draws[:, half:]
    if blocks is None and (target.dimension <= LARGEST_MIXTURE_DIMENSION or target.discrete):
        bridge, cost = _with_mixture(meter, fitted, held, target_se, rng), 1
    else:
        gradients = None if blocks else gradient(meter, fitted)
        blocks = blocks or one_block(meter, fitted[0], list(target.hubs))
        proposal = fit_blocks(blocks, fitted, np.ones(len(fitted)), gradients)
        bridge, cost = _with_blocks(meter, proposal, fitted, held, target_se, rng)
    return bridge_result(meter, bridge, draws, sample.checks, cost)


def polish_and_bridge(
    meter: Meter, sample: Sample, modes: list[Mode], target_se: float, rng: np.random.Generator
) -> Result:
    """The evidence from draws that are only a first guess, as when a cusp defeats NUTS.

    The proposal is refitted to its own weighted draws until it stops improving, and the
    posterior draws are resampled from it.
    """
    points, blocks = sample.chains.points.copy(), sample.blocks
    assert blocks is not None
    for mode in modes:  # Some draws move there, and their weights then settle how many stay.
        moved = np.flatnonzero(rng.random(len(points)) < np.clip(1 - 1 / (1 + mode.odds), 0.1, 0.9))
        points[np.ix_(moved, mode.columns)] = rng.choice(mode.draws, len(moved))[:, mode.columns]
    weights = np.full((2, len(points)), 0.25)
    shares: list[float] = []
    wanted = int(np.clip(POLISH_ELEMENTS / meter.target.cost, 1024, 4096))
    for _ in range(MAX_POLISH_ROUNDS):
        proposal = replace(fit_blocks(blocks, points, weights[0]).widened(), keeps_draws=True)
        # Far from the posterior, noisy weights point the way as well as precise ones.
        most_pairs = 48 if shares and shares[-1] > 0.02 else 16
        most_pairs = max(most_pairs, int(POLISH_ELEMENTS / 50 / meter.target.cost))
        joint = JointProposal(meter, proposal, points, weights[1], rng, most_pairs)
        count = int(max(CHAINS, min(wanted, meter.remaining / 8 / joint.pairs)))
        log_weights, drawn = joint.draw(count)
        shares.append(effective_size(log_weights) / count)
        if not shares[-1]:
            break
        # Blocks given the hubs can learn from any hubs, so their weights are kept flatter.
        powers = np.array([next_temperature(log_weights, 0, keep) for keep in (0.6, 0.15)])
        fresh = np.array([normalised(w) * effective_size(w) for w in powers[:, None] * log_weights])
        memory = 0.6 * powers[1] ** 2 * (len(shares) > 1) + 1e-6
        points = np.r_[points, drawn][-3 * wanted :]
        weights = np.c_[memory * weights, fresh + 1e-12][:, -3 * wanted :]
        is_settled = len(shares) > 2 and shares[-1] > 0.05 and shares[-1] < 1.1 * shares[-2]
        if (
            is_settled
            or (len(shares) > 1 + (wanted > 1024) and shares[-1] > 0.2)
            or meter.remaining < 16 * count * joint.pairs
        ):
            break

    proposal = replace(fit_blocks(blocks, points, weights[0]).widened(), keeps_draws=True)
    joint = JointProposal(meter, proposal, points, weights[1], rng)
    count = int(max(2, min(wanted, meter.remaining / 6 / joint.pairs) // CHAINS)) * CHAINS
    log_weights, drawn = joint.draw(count)
    rows = resample(log_weights, count, rng).reshape(CHAINS, -1)
    joint.proposal = replace(joint.proposal, keeps_draws=False)
    side = PosteriorSide(log_weights[rows], np.sqrt(count) / 8, variance_of_mean)
    bridge = joint.bridge(side, joint.plan(log_weights, target_se), target_se)
    # These draws replace the sample's, and so leave the checks on those behind.
    unsearched = tuple(check for check in sample.checks if check.name == "modes")
    return bridge_result(meter, bridge, drawn[rows], unsearched, 2 * joint.pairs)


def _thinned(draws: Array, most: float) -> Array:
    """At most about `most` of the `(chains, draws, ...)`, evenly spaced."""
    return draws[:, :: int(np.ceil(draws.shape[0] * draws.shape[1] / max(most, 1)))]


def _with_mixture(
    meter: Meter, fitted: Array, held: Array, target_se: float, rng: np.random.Generator
) -> Bridge:
    target, effort = meter.target, replace(first_effort(meter, target_se), rounds=2)
    proposal = fit_proposal(
        target, fitted, np.full(len(fitted), 0.5), 2, funnel=has_funnel_shape(target)
    )
    population = Sweep(
        meter.evaluate(_thinned(fitted[None], min(effort.particles, meter.remaining / 16))[0])
    )
    _, covering, planned = final_proposal(meter, population, proposal, effort, target_se, rng)
    weigh = Weigher(meter, covering, rng)
    held = _thinned(held, min(4000, planned / 2, meter.remaining / 4))
    points = held.reshape(-1, target.dimension)
    side = _side(weigh.at(meter.evaluate(points)).reshape(held.shape[:2]), planned)
    return weigh.bridge(side, planned, target_se)


def _with_blocks(
    meter: Meter,
    proposal: BlockProposal,
    fitted: Array,
    held: Array,
    target_se: float,
    rng: np.random.Generator,
) -> tuple[Bridge, int]:
    joint = JointProposal(meter, proposal, fitted, np.ones(len(fitted)), rng)
    pilot = joint.draw(int(np.clip(meter.remaining / 20 / joint.pairs, 2, 256)))[0]
    planned = joint.plan(pilot, target_se)
    held = _thinned(held, min(max(planned / 8, 400), 2000, meter.remaining / 8 / joint.pairs))
    log_weights = joint.weigh(held.reshape(-1, held.shape[-1])).reshape(held.shape[:2])
    return joint.bridge(_side(log_weights, planned), planned, target_se), 2 * joint.pairs


def _side(log_weights: Array, planned: float) -> PosteriorSide:
    """Samplers miss tails and necks too, so the bridge leans on their draws only lightly."""
    worth = min(effective_draws(log_weights), np.sqrt(planned) / 4)
    return PosteriorSide(log_weights, worth, variance_of_mean)
