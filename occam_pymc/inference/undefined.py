"""Could the points where the density is NaN or +inf hide posterior mass?"""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import at_most
from occam_pymc.inference.meter import Meter, is_undefined
from occam_pymc.inference.result import Result

PROBING_SHARE = 0.05  # Of the budget, kept back for this.
PROBES = 2000
BISECTIONS = 10


def nearby(draws: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Some of the posterior `draws`, and for each a point about one standard deviation away."""
    base, first, second = draws[rng.integers(len(draws), size=(3, count))]
    return base, base + (first - second) / np.sqrt(2)


def hidden_share(meter: Meter, draws: Array, rng: np.random.Generator) -> float:
    """Roughly the share of the posterior that an undefined region cuts off.

    A density that has already fallen to nothing at the region's border hides nothing there.
    """
    count = int(min(PROBES, meter.remaining / (BISECTIONS + 3)))
    if count < 100:
        return 1.0
    inside, outside = nearby(draws, count, rng)
    hit = is_undefined(*meter.raw(outside))
    if not hit.any():
        return 0.0
    inside, outside = inside[hit], outside[hit]
    height = meter.evaluate(inside).log_density()
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        hit = is_undefined(*meter.raw(middle))[:, None]
        inside, outside = np.where(hit, inside, middle), np.where(hit, middle, outside)
    drop = meter.evaluate(inside).log_density() - height
    return float(np.exp(np.minimum(drop, 0)).sum() / count)


def with_undefined_points(
    result: Result, meter: Meter, spent: Meter, rng: np.random.Generator
) -> Result:
    """`spent` is the part of `meter` that the estimate took."""
    counted = f"The density was NaN or +inf at {spent.undefined:,} of {spent.used:,} points"
    draws = result.draws.reshape(-1, meter.target.dimension)
    check = at_most(
        "undefined densities",
        hidden_share(meter, draws, rng) if spent.undefined else 0.0,
        max(result.estimate.se, 0.001) / 2,
        f"{counted}, some of them beside the posterior, and they count as zero. Make the density "
        "finite there, or -inf if such values are impossible.",
    )
    notes = [f"{counted}, all far from the posterior. They count as zero."]
    notes *= bool(spent.undefined) and not check.doubt
    return replace(result, checks=(*result.checks, check), notes=(*result.notes, *notes))
