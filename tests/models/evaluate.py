"""Evaluate a model without compiling it."""

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

PLAIN = Mode(linker="py", optimizer=None)


def evaluator(model, *names):
    """Return a function from named parameters to the log likelihood, log prior and `names`."""
    values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}

    def at_values(output):
        return graph_replace(output, values, strict=False)

    log_likelihood = at_values(pm.logp(model["y"], model.rvs_to_values[model["y"]]).sum())
    log_prior = at_values(sum(pm.logp(rv, value).sum() for rv, value in values.items()))
    outputs = [log_likelihood, log_prior, *(at_values(model[name]) for name in names)]
    return pytensor.function(list(values.values()), outputs, mode=PLAIN, on_unused_input="ignore")


def prior_draws(model, names, n):
    """Draw from the prior of a model whose parameters are all normal or half-normal."""
    rng, evaluate = np.random.default_rng(0), evaluator(model, *names)

    def point():
        z = {rv.name: rng.normal(size=rv.type.shape) for rv in model.free_RVs}
        return {name: abs(value) if name.endswith("_sd") else value for name, value in z.items()}

    draws = [evaluate(**point())[2:] for _ in range(n)]
    return [np.array(each) for each in zip(*draws, strict=True)]
