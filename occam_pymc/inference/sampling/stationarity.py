"""Do draws follow a density? A test that needs nothing from the sampler that made them."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.chains import variance_of_mean

TESTED_COORDINATES = 16
TESTED_DRAWS = 1000


def largest_drift(meter: Meter, draws: Array, rng: np.random.Generator) -> float:
    """How far a Metropolis step would move a coordinate's mean or spread, in standard errors.

    A step that leaves the density invariant moves no expectation under it, whatever its
    boundaries, and for discrete coordinates too.
    """
    target = meter.target
    columns = list(dict.fromkeys([*target.hubs, *rng.permutation(target.dimension)]))[
        :TESTED_COORDINATES
    ]
    most = min(TESTED_DRAWS, meter.remaining / 4 / (3 * len(columns) + 1))
    if most < 100:
        return 0.0
    draws = draws[:, :: int(np.ceil(draws.shape[0] * draws.shape[1] / most))]
    points = draws.reshape(-1, target.dimension)
    height = meter.evaluate(points).log_density()

    def rises(rows: slice, column: int, step: float) -> Array:
        steps = np.array([step, -step])[:, None, None] * (np.arange(target.dimension) == column)
        moved = meter.evaluate((points[rows] + steps).reshape(-1, target.dimension))
        return moved.log_density().reshape(2, -1) - height[rows]

    scores = [0.0]
    for column in columns:
        spread = points[:, column].std() or 1.0
        curvature = np.nan_to_num(
            np.median(-rises(slice(None, None, 20), column, spread).sum(axis=0)), posinf=1.0
        )
        step = 1.0 if column in target.discrete else spread / np.sqrt(max(curvature, 1.0))
        chance = 1 / (1 + np.exp(-rises(slice(None), column, step)))
        here = (points[:, column] - points[:, column].mean()) / spread
        there = here + np.array([[step], [-step]]) / spread
        for power in (1, 2):
            change = (chance * (there**power - here**power)).sum(axis=0).reshape(draws.shape[:2])
            # A change that is rare may be absent from the draws altogether.
            floor = (np.abs(there**power - here**power).mean() * 3 / change.size) ** 2
            scores.append(abs(change.mean()) / np.sqrt(variance_of_mean(change) + floor))
    return float(np.nanmax(scores))
