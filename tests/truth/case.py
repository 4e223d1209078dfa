"""The form of a test case, and a family of cases whose modes can be put anywhere."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats


class Case(NamedTuple):
    """A model, its exact log evidence, and the keyword arguments that `evidence` needs for it."""

    model: pm.Model
    exact: float
    options: Mapping[str, Any] = MappingProxyType({})


def gaussian_bumps(centres, sds, shares, log_evidence=-7.0):
    """A N(0, I) prior and a likelihood of round bumps, each holding its share of the evidence."""
    centres, sds = np.array(centres, dtype=float), np.array(sds)[:, None]
    overlaps = stats.norm.logpdf(centres, 0.0, np.hypot(1.0, sds)).sum(axis=1)
    log_heights = log_evidence + np.log(shares / np.sum(shares)) - overlaps
    with pm.Model() as model:
        x = pm.Normal("x", 0.0, 1.0, shape=centres.shape[1])
        bumps = pm.logp(pm.Normal.dist(centres, sds), x).sum(axis=-1)
        pm.Potential("y", pt.logsumexp(log_heights + bumps))
    return Case(model, log_evidence)
