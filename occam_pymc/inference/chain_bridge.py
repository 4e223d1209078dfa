"""Bridge sampling from MCMC draws: half of each chain shapes the proposal, and half bridges."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, effective_size
from occam_pymc.inference.bridge import (
    AIM,
    Bridge,
    PosteriorSide,
    bridge_result,
    bridge_to_precision,
)
from occam_pymc.inference.effort import FEWEST_PLANNED, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.population_bridge import Weigher, final_proposal
from occam_pymc.inference.proposals.mirrored import Mirrored, fit_mirrored
from occam_pymc.inference.proposals.proposal import fit_proposal, has_funnel_shape
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.chains import effective_draws, variance_of_mean
from occam_pymc.inference.sampling.moves import Sweep

LARGEST_MIXTURE_DIMENSION = 30
FREE_ELEMENTS = 3_000_000  # Work that is too quick to be worth saving.

type Gradient = Callable[[Meter, Array], Array | None]


def bridge_from_chains(
    meter: Meter, sample: Sample, gradient: Gradient, target_se: float, rng: np.random.Generator
) -> Result:
    """The evidence from draws that are taken as they are."""
    target, draws = meter.target, sample.chains.draws
    half = draws.shape[1] // 2
    fitted, held = draws[:, :half].reshape(-1, target.dimension), draws[:, half:]
    if target.dimension <= LARGEST_MIXTURE_DIMENSION or target.discrete:
        bridge, cost = _with_mixture(meter, fitted, held, target_se, rng), 1
    else:
        proposal = fit_mirrored(target, fitted, gradient(meter, fitted))
        bridge, cost = _with_mirrored(meter, proposal, held, target_se, rng), 2
    return bridge_result(meter, bridge, draws, sample.checks, cost)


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


def _with_mirrored(
    meter: Meter, proposal: Mirrored, held: Array, target_se: float, rng: np.random.Generator
) -> Bridge:
    def weigh(uniforms: Array, normals: Array) -> Array:
        log_weights = proposal.weigh_new(meter, uniforms, normals, rng)
        return np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)

    count, n_hubs = int(np.clip(meter.remaining / 40, 2, 256)), max(1, len(proposal.hubs))
    pilot = weigh(rng.random(count), rng.standard_normal((n_hubs, count)))
    needed = (count / max(effective_size(pilot), 1) - 1) / (AIM * target_se) ** 2
    planned = max(needed, float(np.clip(FREE_ELEMENTS / meter.target.cost, FEWEST_PLANNED, 24_576)))
    held = _thinned(held, min(max(planned / 8, 400), 2000, meter.remaining / 16))
    log_weights = proposal.weigh_at(meter, held.reshape(-1, held.shape[-1]))
    side, width = _side(log_weights.reshape(held.shape[:2]), planned), held.shape[-1]
    return bridge_to_precision(meter, weigh, side, n_hubs, planned, target_se, rng, 2, width)


def _side(log_weights: Array, planned: float) -> PosteriorSide:
    """Samplers miss tails and necks too, so the bridge leans on their draws only lightly."""
    worth = min(effective_draws(log_weights), np.sqrt(planned) / 4)
    return PosteriorSide(log_weights, worth, variance_of_mean)
