"""Hierarchical models: our bridge beside R's, and nutpie beside PyMC's NUTS.

python -m benchmarks.hierarchies   # needs R with bridgesampling
"""

from functools import cache

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

from benchmarks import measure
from benchmarks.measure import OURS, timed
from benchmarks.warp3 import nutpie_draws, warp3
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


def main():
    parser = measure.command_line(__doc__, seeds=5)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 300])
    arguments = parser.parse_args()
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
