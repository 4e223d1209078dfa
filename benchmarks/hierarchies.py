"""Hierarchical models: our bridge beside R's, nutpie beside PyMC's NUTS, and real listeners.

python -m benchmarks.hierarchies                           # needs R with bridgesampling
python -m benchmarks.hierarchies --listeners DATA_FOLDER   # only those; some minutes for each model
"""

from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import occam_models as om
from benchmarks import measure
from benchmarks.measure import OURS, timed
from benchmarks.published import LISTENER_DESIGN, listener_trials
from benchmarks.warp3 import nutpie_draws, warp3
from occam_pymc.evidences import fitting
from occam_pymc.inference import plan
from tests.truth import hierarchies

FAMILIES = {
    "binomial": hierarchies.hierarchical_binomial,
    "normal": hierarchies.hierarchical_normal,
}
CONSTANTS = {
    "trials": hierarchies.TRIALS,
    "design": hierarchies.DESIGN,
    "noise": hierarchies.NOISE_SD,
}
BUILDERS = {"FLMP": om.flmp, "LIM": om.lim, "TSD": om.tsd}


def case(family, size):
    return FAMILIES[family](size, centred=False)


@cache
def nutpie_run(family, size, seed):
    return timed(nutpie_draws, compiled_for_nutpie(family, size), seed)


@cache
def compiled_for_nutpie(family, size):
    return nutpie.compile_pymc_model(case(family, size).model)


def bridges(family, size, seeds):
    """Rows for `efficiencies`. Both bridges get the same draws, whose cost counts for neither."""
    name = f"{family} {size}"
    measure.timed_evidence(case(family, size).model, 0, idata=nutpie_run(family, size, 0)[0])
    for seed in range(seeds):
        (model, exact, _), idata = case(family, size), nutpie_run(family, size, seed)[0]
        result, seconds = measure.timed_evidence(model, seed, idata=idata)
        yield name, OURS, result.log_evidence - exact, seconds
        mu, tau, z = (idata["posterior"][key].to_numpy() for key in ("mu", "tau", "z"))
        draws = np.dstack([part.reshape(*z.shape[:2], -1) for part in (mu, np.log(tau), z)])
        data = {"y": model.rvs_to_values[model["y"]].data, **CONSTANTS}
        value, seconds = warp3(family, draws, data, seed)
        yield name, "warp3", value - exact, seconds


def samplers(family, size):
    """The smallest bulk ESS for each CPU second of a default run, compiling aside."""

    def rate(idata, seconds):
        ess = az.ess(idata, var_names=["mu", "tau", "z"])
        return min(float(values.min()) for values in ess.data_vars.values()) / seconds

    with case(family, size).model:
        start, step = pm.init_nuts(chains=4, random_seed=0, progressbar=False, quiet=True)
        settings = {"chains": 4, "cores": 1, "compute_convergence_checks": False, "quiet": True}
        own = rate(*timed(pm.sample, step=step, initvals=start, random_seed=0, **settings))
    chosen = rate(*nutpie_run(family, size, 0))
    return {"nutpie": chosen, "PyMC": own, "ratio": chosen / own}


def listener_run(folder, name, seed):
    """One evidence, with the shares of its time that NUTS took."""
    spent = Counter(compile_for_nuts=0.0, sample_nuts=0.0)

    def clocked(module, key):
        work = getattr(module, key)

        def call(*arguments, **keywords):
            result, seconds = timed(work, *arguments, **keywords)
            spent[key] += seconds
            return result

        return patch.object(module, key, call)

    model = BUILDERS[name](listener_trials(folder, "1a"), **LISTENER_DESIGN, participant="subject")
    with clocked(fitting, "compile_for_nuts"), clocked(plan, "sample_nuts"):
        result, seconds = measure.timed_evidence(model, seed)
    return {
        "model": name,
        "log evidence": result.log_evidence,
        "se": result.se,
        "reliable": result.reliable,
        "seconds": seconds,
        "compiling": spent["compile_for_nuts"],
        "NUTS": spent["sample_nuts"],
        "peak MB": measure.megabytes(),
    }


def listeners(folder, names, seeds):
    runs = pd.DataFrame(listener_run(folder, name, seed) for name in names for seed in range(seeds))
    runs["over NUTS"] = (runs["seconds"] - runs["compiling"]) / runs["NUTS"]
    gaps = runs["log evidence"] - runs.groupby("model")["log evidence"].transform("mean")
    runs["z"] = gaps / (runs["se"] * np.sqrt(1 - 1 / seeds))
    runs["log evidence"] = runs["log evidence"].map("{:.3f}".format)
    measure.show(
        "Experiment 1a (targets: se 0.1; 2 over NUTS; 2,000 MB; z is against the mean of seeds)",
        runs.set_index("model"),
    )


def main():
    parser = measure.command_line(__doc__, seeds=5)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 300])
    parser.add_argument("--listeners", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--models", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    arguments = parser.parse_args()
    if arguments.listeners:
        listeners(arguments.listeners, arguments.models, arguments.seeds)
        return
    cases = [(family, size) for family in arguments.families for size in arguments.sizes]
    measure.show(
        "From the same draws (targets: 100 in efficiency, 5 in error)",
        measure.efficiencies([row for key in cases for row in bridges(*key, arguments.seeds)]),
    )
    size = max(arguments.sizes)
    rates = {f"{family} {size}": samplers(family, size) for family in arguments.families}
    measure.show("Effective draws a second", pd.DataFrame(rates).T)


if __name__ == "__main__":
    main()
