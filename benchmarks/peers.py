"""FLMP, LIM and TSD as a PyMC user would write them, and their evidence by `pm.sample_smc`."""

import logging
import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from occam_models.rules import flmp_rule, tsd_rule

RULES = {"FLMP": flmp_rule, "LIM": lambda a, b: (a + b) / 2, "TSD": tsd_rule}


def stock_model(name: str, counts: ArrayLike, trials: ArrayLike) -> pm.Model:
    """Ordered supports are cumulative Dirichlet spacings: the one form that SMC draws rightly.

    The data are `pm.Data`, so another table of the same shape finds its compiled code cached.
    """
    counts = np.asarray(counts, dtype="int64")
    with pm.Model() as model:
        rows, columns = (
            pt.cumsum(pm.Dirichlet(factor, np.ones(levels + 1)))[:-1]
            for factor, levels in zip(("rows", "columns"), counts.shape, strict=True)
        )
        n = pm.Data("n", np.broadcast_to(trials, counts.shape).astype("int64"))
        p = RULES[name](rows[:, None], columns)
        pm.Binomial("y", n=n, p=p, observed=pm.Data("counts", counts))
    return model


def smc_log_evidence(model: pm.Model, seed: int) -> float:
    """The mean over 2 chains of 2,000 draws, on one core. Call it once before timing it."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        idata = pm.sample_smc(
            2000,
            chains=2,
            cores=1,
            model=model,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    # Each chain has NaN at every stage but its last, and chains differ in their stages.
    chains = idata["sample_stats"]["log_marginal_likelihood"].to_numpy()
    return float(np.nanmean(np.hstack(list(chains.ravel())).astype(float)))
