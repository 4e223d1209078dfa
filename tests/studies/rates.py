"""One rate for two conditions or one each: two models whose evidences have a closed form."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import betaln, gammaln

QUICK = {"target_se": 0.05, "random_seed": 1, "cores": 1, "progressbar": False}


def rate_models(hits, trials=20, shape=1.0):
    models = {}
    for name, variable, size in (("same", "rate", ()), ("different", "rates", len(hits))):
        with pm.Model() as models[name]:
            rate = pm.Beta(variable, shape, shape, shape=size)
            pm.Binomial("y", n=trials, p=rate, observed=np.asarray(hits))
    return models


def build(rows):
    return rate_models(rows["hits"], rows["trials"].to_numpy())


def exact(hits, trials=20, shape=1.0):
    """The log evidences of "same" and "different", for hits along the last axis."""
    hits, misses = np.asarray(hits), np.asarray(trials) - np.asarray(hits)
    ways = (gammaln(hits + misses + 1) - gammaln(hits + 1) - gammaln(misses + 1)).sum(axis=-1)
    same = betaln(hits.sum(axis=-1) + shape, misses.sum(axis=-1) + shape) - betaln(shape, shape)
    different = (betaln(hits + shape, misses + shape) - betaln(shape, shape)).sum(axis=-1)
    return np.stack([ways + same, ways + different], axis=-1)


def subjects(count):
    rng = np.random.default_rng(count)
    trials = rng.integers(10, 40, 2 * count)
    hits = rng.binomial(trials, rng.uniform(0.2, 0.8, 2 * count))
    return pd.DataFrame({"subject": np.arange(2 * count) // 2, "hits": hits, "trials": trials})


def exact_by_subject(data):
    return np.array([exact(rows["hits"], rows["trials"]) for _, rows in data.groupby("subject")])


def assert_identical(first, second):
    for table in ("log_evidence", "se", "reliable", "table"):
        pd.testing.assert_frame_equal(
            getattr(first, table), getattr(second, table), check_exact=True
        )
    assert first.warnings == second.warnings
