"""Starts and step sizes at whatever order of magnitude the data's units call for.

A prior only bounds a best fit, so its draws can be a billion times too large or too small. The
predictions then saturate, and a climb finds nothing but a plateau.
"""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.sampling.climbing import Objective
from occam_pymc.reading.folding import Folding

FACTORS = 10.0 ** np.arange(-18, 13)
LENGTHS = 10.0 ** np.arange(-24, 19)
PASSES = 2


def best_magnitudes(objective: Objective, point: Array, draw: Array, folding: Folding) -> Array:
    """Give one coordinate after another the best multiple of its value in `draw`."""
    height, ladder = objective(point[None])[0], folding.rescaled(draw, FACTORS)
    for _ in range(PASSES):
        for column in np.flatnonzero(folding.has_units):
            tried = np.tile(point, (2 * len(FACTORS), 1))
            tried[:, column] = np.r_[ladder[:, column], -ladder[:, column]]
            if (heights := objective(tried)).max() > height:
                point, height = tried[heights.argmax()], heights.max()
    return point


def felt_steps(objective: Objective, point: Array, usual: Array, folding: Folding) -> Array:
    """For each coordinate with units, the shortest step that changes the objective by about 1."""
    steps, height = usual.copy(), objective(point[None])[0]
    for column in np.flatnonzero(folding.has_units):
        tried = np.tile(point, (2, len(LENGTHS), 1))
        tried[..., column] += [LENGTHS, -LENGTHS]
        changes = np.abs(objective(tried.reshape(-1, len(point))).reshape(2, -1) - height)
        if (is_felt := changes.max(axis=0) > 1).any():
            steps[column] = LENGTHS[is_felt.argmax()]
    return steps
