"""Sequential Monte Carlo with adaptive tempering, from the prior to the posterior.

Each stage reweights all the states of the last few sweeps, as in waste-free SMC (Dau &
Chopin, 2022), then resamples and moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from occam_pymc.arrays import Array, effective_size, log_mean_exp, normalised, resample
from occam_pymc.estimators.meter import Meter, Particles, pooled
from occam_pymc.estimators.moves import Sweep, sweep
from occam_pymc.estimators.proposal import Proposal, fit_proposal, has_funnel_shape

LOG_SMALLEST_STEP = -600.0
KEPT_SHARE = 0.4
POOLED_SWEEPS = 4
SLOW_SWEEPS = 7  # A stage that needs this many gets a richer proposal next time.
MAX_STAGES = 2000


@dataclass(frozen=True)
class Stage:
    temperature: float
    proposal: Proposal
    n_sweeps: int
    step_shares: Array | None


@dataclass(frozen=True)
class Tempering:
    """`se` takes the stages as independent, so it is a rough guide, not an error bar."""

    log_evidence: float
    se: float
    draws: Particles
    last: Sweep
    stages: Sequence[Stage]
    finished: bool


def next_temperature(log_likelihood: Array, current: float, keep: float) -> float:
    """Return the highest temperature up to 1 that keeps the share `keep` of the effective sample."""
    alive = log_likelihood[np.isfinite(log_likelihood)]
    alive = alive - alive.max()

    def surplus(log_step: float) -> float:
        weights = np.exp(np.maximum(np.exp(log_step) * alive, -50))
        return weights.sum() ** 2 / (weights @ weights) / len(alive) - keep

    largest = np.log1p(-current)
    if surplus(largest) >= 0:
        return 1.0
    # Search in logs: under a diffuse prior the first step can be as small as 1e-15.
    smallest = max(LOG_SMALLEST_STEP, -np.log(-alive.min()) - 3)
    if surplus(smallest) <= 0:
        return current + np.exp(smallest)
    return current + np.exp(brentq(surplus, smallest, largest, xtol=0.05))


def temper(
    meter: Meter, pool: Particles, count: int, care: float, rng: np.random.Generator
) -> Tempering:
    """Carry `count` particles from the prior draws `pool` to the posterior.

    Each stage moves them until their `progress` adds up to `care`.
    """
    reserve = meter.remaining / 2
    temperature, log_evidence, variance = 0.0, 0.0, 0.0
    # Independent draws are worth more than the states of a chain, and allow a longer step.
    n_alive = np.isfinite(pool.log_likelihood).sum()
    keep, worth = min(KEPT_SHARE, KEPT_SHARE * 2 * count / n_alive), float(len(pool))
    last, stages, finished = Sweep(pool), list[Stage](), True
    size, funnel, proposal = 1, False, None
    while temperature < 1:
        finished = meter.remaining > reserve + count and len(stages) < MAX_STAGES
        higher = next_temperature(pool.log_likelihood, temperature, keep) if finished else 1.0
        log_weights = (higher - temperature) * pool.log_likelihood
        temperature, share = higher, effective_size(log_weights) / len(pool)
        log_evidence += log_mean_exp(log_weights)
        variance += (1 / share - 1) / worth

        weights = normalised(log_weights) * share * worth
        matter = weights > 1e-3 * weights.mean()
        proposal = fit_proposal(
            meter.target, pool.points[matter], weights[matter], size, proposal, funnel, 2
        )
        last = Sweep(pool[resample(log_weights, count, rng)], step_shares=last.step_shares)
        states, progress = [last.particles], 0.0
        while progress < care and len(states) <= 30 * care and meter.remaining > reserve + count:
            last = sweep(meter, last, proposal, temperature, rng)
            states.append(last.particles)
            progress += last.progress
        stages.append(Stage(temperature, proposal, len(states) - 1, last.step_shares))

        if len(states) > SLOW_SWEEPS * care:
            size, funnel = min(2 * size, 8), size > 1 and has_funnel_shape(meter.target)
        spacing = max(1, len(states) // (POOLED_SWEEPS + 1))
        pool = pooled(states[:0:-spacing][:POOLED_SWEEPS] or states)
        keep, worth = KEPT_SHARE, count * min(progress + 0.1, 2.0)
    return Tempering(log_evidence, float(np.sqrt(variance)), pool, last, stages, finished)


def replay(
    meter: Meter, stages: Sequence[Stage], count: int, rng: np.random.Generator
) -> tuple[float, Particles | None]:
    """Run SMC with all its choices fixed, which makes its estimate of the evidence unbiased."""
    particles = meter.evaluate(meter.target.draw_prior(count, rng))
    temperature, log_evidence = 0.0, 0.0
    if not np.isfinite(particles.log_likelihood).any():
        return -np.inf, None
    for stage in stages:
        log_weights = (stage.temperature - temperature) * particles.log_likelihood
        temperature = stage.temperature
        log_evidence += log_mean_exp(log_weights)
        particles = particles[resample(log_weights, count, rng)]
        for _ in range(stage.n_sweeps):
            last = Sweep(particles, step_shares=stage.step_shares)
            particles = sweep(meter, last, stage.proposal, temperature, rng).particles
    return log_evidence, particles
