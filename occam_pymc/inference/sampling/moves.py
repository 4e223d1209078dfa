"""Metropolis moves for a whole population, steered by a proposal.

The kernel is preconditioned Crank-Nicolson (Cotter et al., 2013) within one part of the
mixture. It leaves the proposal invariant, so it is accepted on the ratio of importance
weights. A step of 1 is an independent draw, and a small step is a random walk.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter, Particles
from occam_pymc.inference.proposals.mixture import HEAVY_DEGREES, relative
from occam_pymc.inference.proposals.proposal import Proposal

STEPS = np.array([1.0, 0.4, 0.1, 0.015, 0.001])
FIRST_STEP_SHARES = np.array([0.7, 0.15, 0.07, 0.04, 0.04])


@dataclass(frozen=True)
class Sweep:
    """The population after one move each.

    `progress` is about the share of its memory that it lost. `step_shares` favours the steps
    that went furthest.
    """

    particles: Particles
    progress: float = 0.0
    step_shares: Array = field(default_factory=FIRST_STEP_SHARES.copy)


def sweep(
    meter: Meter,
    last: Sweep,
    proposals: Sequence[Proposal],
    temperature: float,
    rng: np.random.Generator,
) -> Sweep:
    """Move each particle once. The proposals steer equal parts of the population, in turn."""
    particles, count = last.particles, len(last.particles)
    kinds = np.searchsorted(np.cumsum(last.step_shares)[:-1], rng.random(count))
    parts = np.split(np.arange(count), len(proposals))
    proposed = [
        _propose(proposal, particles.points[rows], STEPS[kinds[rows]], rng)
        for proposal, rows in zip(proposals, parts, strict=True)
    ]
    points, log_ratios = map(np.concatenate, zip(*proposed, strict=True))
    moved = meter.evaluate(points)
    gain = moved.log_density(temperature) - particles.log_density(temperature)
    accepted = gain + log_ratios > -rng.standard_exponential(count)

    tried = np.bincount(kinds, minlength=len(STEPS))
    speeds = STEPS * (np.bincount(kinds, accepted, len(STEPS)) + 0.1) / (tried + 1)
    shares = 0.1 * FIRST_STEP_SHARES + 0.05 / len(STEPS) + 0.85 * speeds**2 / (speeds**2).sum()
    return Sweep(particles.where(accepted, moved), float(STEPS[kinds] @ accepted) / count, shares)


def _propose(
    proposal: Proposal, points: Array, steps: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """New points, and the log ratio of the proposal's density at the old ones to the new."""
    mixture, count = proposal.mixture, len(points)
    warped, log_jacobian = proposal.warped(points)
    parts = mixture.log_parts(warped)
    top = parts.max(axis=0)
    cumulative = relative(parts, top).cumsum(axis=0)
    own_labels = (cumulative < rng.random(count) * cumulative[-1]).sum(axis=0)
    labels = np.where(steps == 1, mixture.labels(rng.random(count)), own_labels)

    white = mixture.whitened(labels, warped)
    noise = np.sqrt(1 - (1 - steps) ** 2) * rng.standard_normal(white.shape)
    # A Student t is a normal of random precision, which a local step draws given the point.
    heavy = np.flatnonzero(labels >= len(mixture))
    local = steps[heavy] < 1
    rate = HEAVY_DEGREES + local * white[:, heavy] ** 2
    noise[:, heavy] *= np.sqrt(rate / rng.chisquare(HEAVY_DEGREES + local, rate.shape))

    moved, log_density = proposal.placed(mixture.coloured(labels, (1 - steps) * white + noise))
    return moved, top + np.log(cumulative[-1]) + log_jacobian - log_density
