"""Sequential Monte Carlo with adaptive tempering, from the prior to the posterior.

Each stage reweights all the states of the last few sweeps, as in waste-free SMC (Dau &
Chopin, 2022), then resamples and moves. The population lives as two halves, each moved by
a proposal fitted to the other: one fitted to the particles themselves makes them collapse.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from occam_pymc.arrays import Array, effective_size, log_mean_exp, normalised, resample
from occam_pymc.inference.meter import Meter, Particles, pooled
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.sampling.moves import Sweep, sweep
from occam_pymc.reading.protocol import Target

LOG_SMALLEST_STEP = -600.0
KEPT_SHARE = 0.4
POOLED_SWEEPS = 4
# Slow moves let thin arms of the posterior die out. A stage that needs this many sweeps is
# followed by one with a richer proposal and more particles.
SLOW_SWEEPS = 4
MAX_GROWN_ELEMENTS = 100_000
CARRY_OVER = 4  # Errors persist over stages. This brings the variance near that over seeds.
LARGEST_DRIFT = 3.0
MAX_WAITS = 8
MAX_STAGES = 2000


@dataclass(frozen=True)
class Stage:
    temperature: float
    proposals: Sequence[Proposal]
    n_sweeps: int
    step_shares: Array


@dataclass(frozen=True)
class Tempering:
    """`se` comes from the weights alone, so it is a rough guide, not an error bar."""

    log_evidence: float
    se: float
    draws: Particles
    proposal: Proposal
    last: Sweep
    stages: Sequence[Stage]
    finished: bool


def next_temperature(log_likelihood: Array, current: float, keep: float) -> float:
    """The highest temperature up to 1 that keeps the share `keep` of the effective sample."""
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
    meter: Meter,
    draws: Particles,
    count: int,
    care: float,
    rng: np.random.Generator,
    growth: int = 1,
) -> Tempering:
    """Carry `count` particles from the prior `draws` to the posterior.

    Each stage moves them until their `progress` adds up to `care`. Where that is slow, the
    population grows, up to `growth` times.
    """
    target, reserve = meter.target, meter.remaining / 2
    most = max(
        count, int(min(growth * count, MAX_GROWN_ELEMENTS / target.dimension, reserve / 250))
    )
    alive = draws[np.isfinite(draws.log_likelihood)]
    log_evidence, variance = np.log(len(alive) / len(draws)), 1 / len(alive) - 1 / len(draws)
    pools = [alive[::2], alive[len(alive) > 1 :: 2]]
    # Independent draws are worth more than the states of a chain, and allow a longer step.
    keep, worth = min(KEPT_SHARE, KEPT_SHARE * 2 * count / len(alive)), float(len(alive))
    temperature, last, stages, finished = 0.0, Sweep(alive), list[Stage](), True
    size, funnel, waits, lag = 1, False, 0, 0.0
    fits: Sequence[Proposal | None] = [None, None]
    while temperature < 1 or (waits and finished):
        finished = meter.remaining > reserve + count and len(stages) < MAX_STAGES
        log_likelihood = np.concatenate([pool.log_likelihood for pool in pools])
        if not finished:
            higher = 1.0
        else:
            higher = temperature if waits else next_temperature(log_likelihood, temperature, keep)
        step, temperature = higher - temperature, higher
        share = effective_size(step * log_likelihood) / len(log_likelihood)
        log_evidence += log_mean_exp(step * log_likelihood)
        variance += max(1 / share - 1, 0) / worth * (CARRY_OVER if stages else 1)

        fits = proposals = [
            _fit(target, pool, step, share * worth / 2, size, fit, funnel)
            for pool, fit in zip(pools, fits, strict=True)
        ]
        halves = [pool[resample(step * pool.log_likelihood, count // 2, rng)] for pool in pools]
        last = Sweep(pooled(halves), step_shares=last.step_shares)
        states, progress = [last.particles], 0.0
        while progress < care and len(states) <= 30 * care and meter.remaining > reserve + count:
            last = sweep(meter, last, proposals[::-1], temperature, rng)
            states.append(last.particles)
            progress += last.progress
        stages.append(Stage(temperature, proposals, len(states) - 1, last.step_shares))

        pools = _pools(states)
        keep, worth = KEPT_SHARE, count * min(progress + 0.1, 2.0)
        # A population that still drifts is behind its temperature, which then waits for it.
        is_behind = drift(states[0].log_likelihood, states[-1].log_likelihood) > LARGEST_DRIFT
        # The stages so far missed about that much log likelihood, over part of their range.
        shift = states[-1].log_likelihood.mean() - states[0].log_likelihood.mean()
        lag += abs(shift) * temperature / 3 * is_behind
        waits = waits + 1 if is_behind and waits < MAX_WAITS else 0
        if is_behind or len(states) > SLOW_SWEEPS * care:
            size, funnel = min(2 * size, 8), has_funnel_shape(target)
            count = min(count + count // 8 * 4, most) // 4 * 4
    draws = pooled(pools)
    proposal = _fit(target, draws, 0.0, worth, size, fits[0], funnel)
    return Tempering(
        log_evidence, float(np.sqrt(variance + lag**2)), draws, proposal, last, stages, finished
    )


def drift(before: Array, after: Array) -> float:
    """The mean change of a quantity over the population, in standard errors."""
    change = after - before
    return float(abs(change.mean()) / (change.std() / np.sqrt(len(change)) + 1e-12))


def _pools(states: Sequence[Particles]) -> list[Particles]:
    """For each half of the population, some of its latest states."""
    spacing, half = max(1, len(states) // (POOLED_SWEEPS + 1)), len(states[0]) // 2
    states = states[:0:-spacing][:POOLED_SWEEPS] or states
    return [pooled([state[rows] for state in states]) for rows in (slice(half), slice(half, None))]


def _fit(
    target: Target,
    pool: Particles,
    step: float,
    worth: float,
    size: int,
    previous: Proposal | None,
    funnel: bool,
) -> Proposal:
    weights = normalised(step * pool.log_likelihood) * worth
    matter = weights > 1e-3 * weights.mean()
    return fit_proposal(target, pool.points[matter], weights[matter], size, previous, funnel, 2)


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
            particles = sweep(meter, last, stage.proposals, temperature, rng).particles
    return log_evidence, particles
