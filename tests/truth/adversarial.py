"""Models built to defeat tempering. An estimator must get them right or say it is unreliable.

In each, most of the evidence lies where a tempered population has no reason to go.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from tests.truth.case import Case, gaussian_bumps


def distant_mode(n_dims):
    """Two equally narrow modes; the far one has 75% of the evidence and a basin of 0.1%.

    Their basins meet at a plane. At middling temperatures the far mode's share falls below 1e-5.
    """
    direction = np.ones(n_dims) / np.sqrt(n_dims)
    near, watershed = 0.5, stats.norm.isf(0.001)
    return gaussian_bumps(np.outer([near, 2 * watershed - near], direction), [0.05, 0.05], [1, 3])


def needle_on_slope():
    """A needle with half the evidence rises above a broad mode on about 0.1% of the prior."""
    return gaussian_bumps([[-0.5, 0.0], [1.5, 1.0]], [0.5, 0.018], [1, 1])


def spike_on_slab(n_dims):
    """A phase transition: 90% of the evidence is in a spike at the centre of a broad mode."""
    return gaussian_bumps(np.zeros((2, n_dims)), [0.3, 0.03], [1, 9])


def distant_island():
    """Zero likelihood surrounds an island with 0.1% of the prior and 80% of the evidence."""
    side = np.sqrt(0.001)
    with pm.Model() as model:
        x = pm.Uniform("x", 0.0, 1.0, shape=2)
        mainland, island = pt.all(x < 0.5), pt.all((x > 0.9) & (x < 0.9 + side))
        pm.Potential("y", pt.where(mainland, 0.0, pt.where(island, np.log(1000.0), -np.inf)))
    return Case(model, np.log(0.25 + 1.0))


ADVERSARIAL = {
    **{f"distant_mode_{n}d": partial(distant_mode, n) for n in (1, 2, 5, 10)},
    "needle_on_slope": needle_on_slope,
    **{f"spike_on_slab_{n}d": partial(spike_on_slab, n) for n in (5, 20)},
    "distant_island": distant_island,
}
