"""Metropolis moves for a whole population, steered by a proposal.

The kernel is preconditioned Crank-Nicolson (Cotter et al., 2013) within one part of the
mixture. It leaves the proposal invariant, so it is accepted on the ratio of importance
weights. A step of 1 is an independent draw, and a small step is a random walk.
"""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.estimators.meter import Meter, Particles
from occam_pymc.estimators.mixture import HEAVY_DEGREES
from occam_pymc.estimators.proposal import Proposal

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
    step_shares: Array | None = None


def sweep(
    meter: Meter, last: Sweep, proposal: Proposal, temperature: float, rng: np.random.Generator
) -> Sweep:
    particles, mixture = last.particles, proposal.mixture
    (count, d), size = particles.points.shape, len(mixture)
    shares = FIRST_STEP_SHARES if last.step_shares is None else last.step_shares
    kinds = np.searchsorted(np.cumsum(shares)[:-1], rng.random(count))
    independent, kept = kinds == 0, 1 - STEPS[kinds]

    warped, log_jacobian = proposal.warped(particles.points)
    distances = mixture.distances(warped)
    parts = mixture.log_parts(distances)
    top = parts.max(axis=0)
    cumulative = np.exp(np.maximum(parts - top, -60)).cumsum(axis=0)
    own_labels = (cumulative < rng.random(count) * cumulative[-1]).sum(axis=0)
    labels = np.where(independent, mixture.labels(rng.random(count)), own_labels)

    # A Student t is a Gaussian of random precision, which is drawn given the current point.
    heavy = np.flatnonzero(labels >= size)
    local = ~independent[heavy]
    rate = HEAVY_DEGREES + local * distances[labels[heavy] - size, heavy]
    spread = np.sqrt(1 - kept**2)
    spread[heavy] /= np.sqrt(rng.chisquare(HEAVY_DEGREES + local * d) / rate)

    centres = mixture.means.T.take(labels % size, axis=1)
    noise = mixture.offsets(labels, rng.standard_normal((d, count)))
    moved = meter.evaluate(
        proposal.unwarped((centres + kept * (warped.T - centres) + spread * noise).T)
    )

    before = particles.log_density(temperature) - top - np.log(cumulative[-1]) - log_jacobian
    after = moved.log_density(temperature) - proposal.log_density(moved.points)
    accepted = after - before > -rng.standard_exponential(count)

    tried = np.bincount(kinds, minlength=len(STEPS))
    gains = STEPS * (np.bincount(kinds, accepted, len(STEPS)) + 0.1) / (tried + 1)
    next_shares = 0.1 * FIRST_STEP_SHARES + 0.05 / len(STEPS) + 0.85 * gains**2 / (gains**2).sum()
    return Sweep(
        particles.where(accepted, moved), float(STEPS[kinds] @ accepted) / count, next_shares
    )
