"""Find the posterior: search the prior, temper, and look for modes that tempering lost."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, normalised
from occam_pymc.errors import ZeroEvidenceError
from occam_pymc.inference.effort import CHAINS, Effort
from occam_pymc.inference.meter import Meter, Particles, pooled
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal
from occam_pymc.inference.sampling.modes import lost_modes, search_cost
from occam_pymc.inference.sampling.moves import Sweep, sweep
from occam_pymc.inference.sampling.smc import Tempering, temper

MAX_SEARCH_ELEMENTS = 2**25


def explore(meter: Meter, effort: Effort, rng: np.random.Generator) -> tuple[Tempering, Particles]:
    """Temper from fresh prior draws, which are returned as well."""
    meter.on_stage("exploring", 0)
    draws = search_prior(meter, int(min(effort.prior_draws, meter.remaining / 4)), rng)
    count = int(min(effort.particles, meter.remaining / 16))
    count = max(1, count // CHAINS) * CHAINS
    tempering = temper(meter, draws, count, effort.care, rng, effort.growth)
    is_full = count > effort.particles - CHAINS and len(draws) >= effort.prior_draws
    return replace(tempering, finished=tempering.finished and is_full), draws


def search_prior(meter: Meter, count: int, rng: np.random.Generator) -> Particles:
    """At least `count` prior draws, and more while too few of them have any likelihood."""
    target = meter.target
    most = max(count, min(meter.remaining / 4, MAX_SEARCH_ELEMENTS / target.cost))
    draws = meter.evaluate(target.draw_prior(count, rng))
    wanted = min(count, 50 + 4 * target.dimension)
    while np.isfinite(draws.log_likelihood).sum() < wanted and 2 * len(draws) <= most:
        draws = pooled([draws, meter.evaluate(target.draw_prior(len(draws), rng))])
    if not np.isfinite(draws.log_likelihood).any():
        raise ZeroEvidenceError
    return draws


def starting_points(meter: Meter, rng: np.random.Generator) -> Array:
    """The better of some prior draws, drawn towards their median, where the density is tame."""
    draws = search_prior(meter, 256, rng)
    draws = draws[np.isfinite(draws.log_likelihood)]
    centre = np.median(draws.points, axis=0)
    nearer = meter.evaluate(centre + np.clip(draws.points[:64] - centre, -2, 2) / 2)
    best = nearer if np.isfinite(nearer.log_likelihood).sum() >= 16 else draws
    order = np.argsort(-best.log_density())
    return best.points[order[: min(16, np.isfinite(best.log_likelihood).sum())]]


def find_lost_modes(
    meter: Meter,
    tempering: Tempering,
    prior_draws: Particles,
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Proposal, Sweep, float | None]:
    """A proposal and a population that cover every mode found, and the share that SMC had lost.

    The share is None if the budget allows no search.
    """
    target, draws, population = meter.target, tempering.draws, tempering.last
    weights = np.full(len(draws), len(population.particles) / len(draws))
    last = tempering.proposal
    prior_draws = prior_draws[
        np.flatnonzero(np.isfinite(prior_draws.log_likelihood))[: effort.prior_draws]
    ]
    if not tempering.finished or meter.remaining < 2 * search_cost(
        len(prior_draws), target.dimension
    ):
        return last, population, None
    modes = lost_modes(meter, prior_draws, draws, last, tempering.log_evidence, rng)
    if not modes:
        return last, population, 0.0

    shares = normalised(np.array([tempering.log_evidence, *(log_mass for _, log_mass in modes)]))
    proposal = fit_proposal(target, draws.points, weights, 1, last)
    for k, (gaussian, _) in enumerate(modes, start=1):
        seen, _ = Proposal(gaussian).draw_at_random(len(draws), rng)
        warped = fit_proposal(replace(target, discrete=()), proposal.warped(seen)[0], weights, 1)
        share = float(np.clip(shares[k] / shares[: k + 1].sum(), 0.1, 0.9))
        proposal = replace(proposal, mixture=proposal.mixture.joined(warped.mixture, share))
    for _ in range(int(min(16, meter.remaining / 4 / len(population.particles)))):
        population = sweep(meter, Sweep(population.particles), [proposal], 1.0, rng)
    return proposal, population, float(1 - shares[0])
