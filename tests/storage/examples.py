"""One small result of each type. `python -m tests.storage.examples FOLDER` saves them.

The files in `format_1` were made this way. They stand for users' old files, so never remake them.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
import pymc as pm

import occam_pymc as oc

SAME, DIFFERENT = "one rate / 同じ", "_two <i>$rates$ & more"
COUNTS, TRIALS = (4, 15), 20
QUICK = {"target_se": 0.05, "random_seed": 1, "progressbar": False}


def rates(counts=COUNTS, shape=1.0):
    """Each evidence is a product of beta-binomial terms."""
    models = {}
    for name, dims in ((SAME, None), (DIFFERENT, "условие")):
        with pm.Model(coords={"условие": ["a/b", "c d"]}) as models[name]:
            rate = pm.Beta("θ rate", shape, shape, dims=dims)
            pm.Binomial("hits", n=TRIALS, p=rate, observed=list(counts), dims="условие")
    return models


def _groups():
    rows = pd.DataFrame({"who": list("aabbcc"), "hits": [4, 15, 9, 10, 3, 12]})
    return oc.compare_groups(lambda own: rates(own["hits"]), rows, "who", cores=1, **QUICK)


MAKERS = {
    "evidence": lambda: example("comparison")[DIFFERENT],
    "comparison": lambda: oc.compare(rates(), **QUICK),
    "group_comparison": _groups,
    "recovery": lambda: oc.recover(rates(), n_datasets=8, cores=1, **QUICK),
    "sensitivity": lambda: oc.sensitivity(rates, {"shape": [1, 5, 50]}, cores=1, **QUICK),
    "best_fit": lambda: oc.best_fit(rates()[DIFFERENT]),
    "likelihood_ratio_test": lambda: oc.likelihood_ratio_test(*rates().values()),
    "complexity": lambda: oc.complexity(rates(), **QUICK),
    "cross_validation": lambda: oc.cross_validate(rates(), **QUICK),
}


@cache
def example(kind):
    return MAKERS[kind]()


def _thinned(result):
    if isinstance(result, oc.Comparison):
        return replace(result, evidences={k: _thinned(e) for k, e in result.evidences.items()})
    if isinstance(result, oc.Evidence):
        return replace(result, idata=result.idata.isel(draw=slice(50)))
    return result


if __name__ == "__main__":
    for kind in MAKERS:
        _thinned(example(kind)).to_netcdf(Path(sys.argv[1]) / f"{kind}.nc")
