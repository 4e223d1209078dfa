"""Improve the proposal on its own weighted draws, for as long as that saves work."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, effective_size, log_mean_exp, resample
from occam_pymc.inference.meter import Meter, Particles
from occam_pymc.inference.proposals.flattening import flattened
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.sampling.moves import Sweep, sweep

MAX_ROUNDS = 9
MAX_FITTED_POINTS = 24_000


@dataclass(frozen=True)
class Refined:
    """`weight_variance` is the relative variance of one importance weight, seen in `draws`."""

    proposal: Proposal
    weight_variance: float
    population: Sweep
    draws: Particles | None = None


def refine(
    meter: Meter,
    population: Sweep,
    proposal: Proposal,
    target_se: float,
    free_draws: int,
    rng: np.random.Generator,
    min_rounds: int = 1,
) -> Refined:
    """Stop once `free_draws`, or a few times the work done here, would reach `target_se`."""
    target, chains = meter.target, len(population.particles)
    reserve, start = 0.6 * meter.remaining, meter.used
    count, size, funnel = 2 * chains, len(proposal.mixture), len(proposal.warps) > 1
    fitted, proposal = proposal, proposal.defended()
    best = Refined(proposal, np.inf, population)
    points, weights = np.empty((0, target.dimension)), np.empty(0)
    for round_ in range(MAX_ROUNDS + min_rounds):
        if meter.remaining < reserve + count + chains:
            break
        draws, log_weights = meter.weigh(*proposal.draw_at_random(count, rng))
        if not np.isfinite(log_weights).any():
            break
        variance = _weight_variance(log_weights, population.particles, proposal)
        # An older score may have been luck, so the newer proposal gets the benefit of the doubt.
        if variance < 1.3 * best.weight_variance or round_ <= min_rounds:
            best = Refined(proposal, variance, population, draws)
        # Far from Gaussian, one refit leaves gaps in the tails. A second is cheap for small data.
        if round_ == 0 and variance > 0.5 and free_draws > 16 * count:
            min_rounds = max(min_rounds, 2)
        needed = best.weight_variance / target_se**2
        if round_ >= min_rounds and needed < max(free_draws, 4 * (meter.used - start)):
            break

        # The chains know about regions that the proposal seldom visits, so both are fitted.
        fresh, fresh_weights = _clipped(draws.points, log_weights)
        points, weights = np.r_[points, fresh], np.r_[weights / 2, fresh_weights]
        n_sweeps = 0 if round_ == 0 and variance < 3 else max(1, count // chains // 2)
        states = [population.particles]
        for _ in range(n_sweeps):
            if meter.remaining > reserve + chains:
                population = sweep(meter, population, [proposal], 1.0, rng)
                states.append(population.particles)
        visited = np.concatenate([state.points for state in states[:: -max(1, n_sweeps // 4)]])
        chain_worth = chains * min(1 + n_sweeps * population.progress, 4) / 2
        sample = _thinned(
            np.r_[points, visited],
            np.r_[weights, np.full(len(visited), chain_worth / len(visited))],
            rng,
        )

        funnel = funnel or (has_funnel_shape(target) and variance > 1)
        size = (3 if size < 3 else 2) * size if variance > 0.25 else size
        fitted = fit_proposal(target, *sample, size, fitted, funnel, steps=min(3 + 2 * round_, 9))
        size, proposal = len(fitted.mixture), fitted.defended()
        count = min(int(count * (1.7 if round_ else 1)), 2**17)
    return Refined(best.proposal, min(best.weight_variance, 1e4), population, best.draws)


def _weight_variance(log_weights: Array, posterior: Particles, proposal: Proposal) -> float:
    """The larger of two estimates: draws from the proposal alone overlook its gaps."""
    from_proposal = len(log_weights) / effective_size(log_weights)
    at_posterior = posterior.log_density() - proposal.log_density(posterior.points)
    from_posterior = np.exp(
        np.minimum(at_posterior - log_mean_exp(log_weights), np.log(1e3))
    ).mean()
    return max(from_proposal, from_posterior, 1 + 1e-6) - 1


def _clipped(points: Array, log_weights: Array) -> tuple[Array, Array]:
    least = min(points.shape[1] ** 2, len(points) / 8)  # Fewer could not fit a covariance.
    (weights,), _ = flattened(log_weights[None], least)
    matter = weights > 0.02 * weights.mean()
    return points[matter], weights[matter]


def _thinned(points: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    if len(points) <= MAX_FITTED_POINTS:
        return points, weights
    rows, repeats = np.unique(resample(np.log(weights), MAX_FITTED_POINTS, rng), return_counts=True)
    return points[rows], repeats * min(weights.sum() / MAX_FITTED_POINTS, 1.0)
