"""How many draws the blocks' integrals need, by their noise at some posterior draws of the hubs."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.inference.bridge import FEWEST_REPLICATES
from occam_pymc.inference.effort import FEWEST_PLANNED
from occam_pymc.inference.structure.block_integrals import Pool
from occam_pymc.inference.structure.reduction import (
    FEWEST_DRAWS,
    MOST_NOISE,
    ROUGH_POOL,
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
    lowest = np.argsort(reduction.meter.evaluate(hubs).log_density())[:16]
    return replace(reduction, sizes=_fresh(reduction, np.r_[hubs[lowest], hubs[:16]], allowed))


def _with_pools(reduction: Reduction, hubs: Array, allowed: float, pool: Pool) -> Reduction:
    group, tried = reduction.hierarchy.group(hubs), len(pool)
    quarters = (pool[start : start + tried // 4] for start in range(0, tried, tried // 4))
    logs = np.nan_to_num([quarter.integrals(group, len(hubs))[0] for quarter in quarters])
    effective, whole = pool.tamed().integrals(group, len(hubs))[1], 4**-SOBOL_RATE
    gain = reduction.care * whole * np.nanmedian(_noise(logs) / (1 / effective).sum(axis=0))
    choices = [fresh := _fresh(reduction, hubs[np.argsort(-_noise(logs))[:16]], allowed)]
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


def _fresh(reduction: Reduction, hubs: Array, allowed: float) -> Sizes:
    """Enough fresh draws at these hubs, and the fewest rough ones that come close to them."""
    most, can_pool = MOST_NOISE / reduction.care, reduction.hierarchy.can_pool
    size = max(FEWEST_DRAWS // 2, reduction.sizes.fresh // 2 if reduction.sizes else 0)
    enough = most * (2 if can_pool else 1)
    while True:
        twice = np.array([reduction.integrals(hubs, size) for _ in range(2)])
        noise = np.nan_to_num(np.nanmean(_noise(twice)), nan=0)
        if noise < enough * min(1, size / FEWEST_DRAWS) ** 2 or size >= MOST_DRAWS:
            break
        size = min(MOST_DRAWS, size << max(1, int(np.log2(noise / enough) / SOBOL_RATE + 0.5)))
    cost = size * max(FEWEST_PLANNED, 0.5 / allowed) * np.exp(min(1.5 * noise, 3))
    exact = log_mean_exp(twice, axis=0)
    # Stand-ins know only normal groups, and there they decide little.
    for rough in (0,) * can_pool + (2, max(FEWEST_DRAWS, size // 2), size):
        sizes = Sizes(size, 0, 0.0, cost, rough)
        gaps = exact - replace(reduction, sizes=sizes).integrals(hubs, None)
        gaps = gaps[:, np.isfinite(exact).all(axis=0)]
        if gaps.sum(axis=0).var() < noise / 2 + most * (1 if rough else 8):
            break
    return replace(sizes, offsets=np.nan_to_num(gaps.mean(axis=1, keepdims=True), posinf=0))


def _noise(repeats: Array) -> Array:
    """The variance of the blocks' sum, at each of the hubs."""
    return (repeats - repeats.max(axis=0)).clip(-4).var(axis=0, ddof=1).sum(axis=0)
