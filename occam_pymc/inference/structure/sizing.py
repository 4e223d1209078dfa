"""How many draws the blocks' integrals need, by their noise at some posterior draws of the hubs."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.inference.bridge import FEWEST_REPLICATES
from occam_pymc.inference.effort import FEWEST_PLANNED
from occam_pymc.inference.structure.block_integrals import Pool
from occam_pymc.inference.structure.hierarchy import Group
from occam_pymc.inference.structure.reduction import (
    FEWEST_DRAWS,
    MOST_NOISE,
    ROUGH_POOL,
    RUGGED_NET,
    SOBOL_RATE,
    Reduction,
    Sizes,
    is_served,
    pool_variances,
)

MOST_DRAWS = 512  # If these are too noisy, the blocks' mixtures are wrong, and a check says so.


def sized(reduction: Reduction, hubs: Array, allowed: float, pool: Pool | None = None) -> Reduction:
    """With the sizes that should reach the `allowed` variance at least cost."""
    if pool and reduction.hierarchy.can_pool:
        return _with_pools(reduction, reduction.rng.choice(hubs, 64), allowed, pool)
    hubs = reduction.rng.choice(hubs, 128)
    # Noise is largest in the tails, where it would hide mass.
    tails = hubs[np.argsort(reduction.meter.evaluate(hubs).log_density())[:16]]
    return replace(reduction, sizes=_fresh(reduction, np.r_[tails, hubs[:16]], allowed))


def _with_pools(reduction: Reduction, hubs: Array, allowed: float, pool: Pool) -> Reduction:
    group, tried = reduction.hierarchy.group(hubs), len(pool)
    logs, tame = _quarters(pool, group, len(hubs)), pool.tamed()
    # Fresh draws would meet the same outliers, so these do not count against a pool.
    effective = tame.integrals(group, len(hubs))[1]
    noises = _noise(_quarters(tame, group, len(hubs))) / 4**SOBOL_RATE
    gain = reduction.care * np.nanmedian(noises / (1 / effective).sum(axis=0))
    worst, choices = np.argsort(-_noise(logs))[:16], []
    is_unknown = effective[:, worst] * 2 * ROUGH_POOL / tried < FEWEST_DRAWS
    fresh = _fresh(reduction, hubs[worst], allowed, is_unknown)
    for size in (ROUGH_POOL // 2 << doublings for doublings in range(9)):
        variances = pool_variances(effective, gain, size / tried)
        served = is_served(effective * min(1, max(size, ROUGH_POOL) / tried), variances)
        # These draws shun noisy hubs, which are therefore more common than they seem.
        unserved = np.maximum(~served, (variances.sum(axis=0) / MOST_NOISE).clip(0, 1) ** 3)
        # What counts is the noise that is left after averaging over the hubs.
        variance = _noise((logs * served).mean(axis=-1)) * (tried / 4 / size) ** SOBOL_RATE
        count = max(FEWEST_REPLICATES, float(1.5 * variance / allowed))
        cost = count * size + unserved.mean() * 2 * fresh.cost
        choices.append(replace(fresh, pool=size, noise=gain, cost=cost))
    best = min(choices, key=lambda sizes: sizes.cost)
    pilot_size = max(best.pool, ROUGH_POOL)  # A smaller pilot would misjudge the pools.
    best = replace(best, noise=best.noise * (pilot_size / tried) ** (1 - SOBOL_RATE))
    return replace(reduction, sizes=best, pilot_size=pilot_size)


def _quarters(pool: Pool, group: Group, count: int) -> Array:
    step = len(pool) // 4
    parts = (pool[start : start + step] for start in range(0, len(pool), step))
    return np.nan_to_num([part.integrals(group, count)[0] for part in parts])


def _fresh(
    reduction: Reduction, hubs: Array, allowed: float, is_unknown: Array | bool = True
) -> Sizes:
    """Enough fresh draws at these hubs, and the fewest rough ones that come close to them.

    Stand-ins need only serve the blocks whose integral `is_unknown` to the pilot.
    """
    most, h = MOST_NOISE / reduction.care, reduction.hierarchy
    size = max(FEWEST_DRAWS // 2, reduction.sizes.fresh // 2 if reduction.sizes else 0)
    size = max(size, RUGGED_NET * h.is_rugged)
    enough = most * (2 if h.can_pool else 1)
    while True:
        twice = np.array([reduction.integrals(hubs, size) for _ in range(2)])
        noise = np.nan_to_num(np.nanmean(_noise(twice)), nan=0)
        if noise < enough * min(1, size / FEWEST_DRAWS) ** 2 or size >= MOST_DRAWS:
            break
        size = min(MOST_DRAWS, size << max(1, int(np.log2(noise / enough) / SOBOL_RATE + 0.5)))
    cost = size * max(FEWEST_PLANNED, 0.5 / allowed) * np.exp(min(1.5 * noise, 3))
    exact = log_mean_exp(twice, axis=0)
    # Stand-ins know nothing of shared hubs. Beside a pool they decide little.
    quick = (*(() if h.shared else (0,)), 2, max(FEWEST_DRAWS, size // 2))
    for rough in (size,) if h.is_rugged else (*quick, size):
        sizes = Sizes(size, cost=cost, rough=rough)
        gaps = exact - replace(reduction, sizes=sizes).unpooled_integrals(hubs)
        is_finite = np.isfinite(exact).all(axis=0)
        offsets = np.nan_to_num(gaps[:, is_finite].mean(axis=1, keepdims=True), posinf=0)
        errors = ((gaps - offsets) * (bool(rough) or is_unknown))[:, is_finite].sum(axis=0)
        if errors.var() < noise / 2 + most * (8 if h.can_pool and not rough else 1):
            break
    return replace(sizes, offsets=offsets)


def _noise(repeats: Array) -> Array:
    """The variance of the blocks' sum, at each of the hubs."""
    return (repeats - repeats.max(axis=0)).clip(-4).var(axis=0, ddof=1).sum(axis=0)
