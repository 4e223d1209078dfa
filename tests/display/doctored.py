"""Results with chosen numbers and flags, which no quick run would give."""

from dataclasses import replace

import pymc as pm

import occam_pymc as oc
from tests.storage.examples import DIFFERENT, QUICK, SAME, example


def comparison(log_evidences, unreliable=(), **options):
    base = example("comparison")[SAME]
    evidences = {
        name: replace(base, log_evidence=value, se=0.01, reliable=name not in unreliable)
        for name, value in log_evidences.items()
    }
    return oc.compare(evidences, random_seed=1, **options)


def with_first_fit(kind, **changes):
    fits = example(kind)._fits.copy()
    fits.loc[0, list(changes)] = list(changes.values())
    return replace(example(kind), _fits=fits)


def unreliable(kind):
    """The example of this kind, with one of its numbers in doubt."""
    result = example(kind)
    if kind == "comparison":
        return oc.compare(result.evidences | {SAME: replace(result[SAME], reliable=False)})
    if hasattr(result, "_fits"):
        return with_first_fit(kind, reliable=False)
    if hasattr(result, "table"):
        return replace(result, table=result.table.assign(reliable=[True, False]))
    return replace(result, reliable=False)


def reliable(kind):
    """The example of this kind, with no number in doubt. Two counts are too few for WAIC."""
    if kind != "comparison":
        return example(kind)
    models = {}
    for name, prior in ((SAME, 1), (DIFFERENT, 20)):
        with pm.Model() as models[name]:
            pm.Binomial("hits", 20, pm.Beta("θ rate", prior, prior), observed=[4, 5, 6] * 4)
    return oc.compare(models, **QUICK)
