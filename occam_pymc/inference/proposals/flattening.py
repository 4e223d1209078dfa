"""Move a proposal towards a posterior by refitting it to its own draws, with flattened weights."""

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp, resample
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal

KEPT_SHARE = 0.25  # Of the draws, when weights are flattened. Less would lose modes.
MOST_ROUNDS = 40  # Each shrinks the volume about fourfold.
COMPONENTS = 4  # Enough for two modes that are each skewed.


def flattened(log_weights: Array, kept: float) -> tuple[Array, Array]:
    """Each row to the highest power that keeps so many effective draws, scaled to that number."""
    # Truncation (Ionides, 2008) comes first, or one outlier would let in every stray draw.
    ceiling = log_mean_exp(log_weights, axis=1)[:, None] + np.log(log_weights.shape[1]) / 2
    log_weights = np.minimum(log_weights, ceiling)
    gaps = np.nan_to_num(log_weights - log_weights.max(axis=1, keepdims=True), neginf=-1e300)

    def weights_at(log_powers: Array) -> Array:
        weights = np.exp((np.exp(log_powers)[:, None] * gaps).clip(-50))
        return weights * (weights.sum(axis=1) / (weights**2).sum(axis=1))[:, None]

    log_powers = np.zeros(len(gaps))
    for step in 32 * 0.5 ** np.arange(10):
        is_enough = weights_at(log_powers).sum(axis=1) >= kept
        log_powers = (log_powers + np.where(is_enough, step, -step)).clip(max=0)
    return weights_at(log_powers), np.exp(log_powers)


def followed(
    meter: Meter, guess: Array, count: int, rng: np.random.Generator
) -> tuple[Proposal, Array]:
    """A proposal and `count` rough draws of the posterior, from draws of one that is near it.

    In dozens of dimensions, SMC's moves are so slow that its particles would collapse.
    """
    worth = np.full(len(guess), min(1, count / len(guess)))
    proposal = fit_proposal(meter.target, guess, worth, COMPONENTS)
    for round_ in range(MOST_ROUNDS // 4):
        draws, log_weights = meter.weigh(*proposal.defended().draw_at_random(3 * count, rng))
        (weights,), (power,) = flattened(log_weights[None], KEPT_SHARE / 2 * len(draws))
        matter = weights > 1e-3 * weights.mean()
        points, weights = draws.points[matter], weights[matter]
        proposal = fit_proposal(meter.target, points, weights, COMPONENTS, proposal)
        if round_ and power > 0.5:
            break
    return proposal, points[rng.permutation(resample(np.log(weights), count, rng))]
