"""FLMP, LIM and TSD on table A: error and CPU time beside other tools, warm and cold.

python -m benchmarks.efficiency                            # sample_smc, and nutpie with R
python -m benchmarks.efficiency --peers dynesty nautilus   # pip install dynesty nautilus-sampler

The peer "warp3" needs R with the package bridgesampling.
"""

from functools import cache

import numpy as np
import nutpie
import pandas as pd
from scipy.stats import gmean

import occam_models as om
import occam_pymc as oc
from benchmarks import measure
from benchmarks.by_hand import RULES, ordered_supports, table_likelihood
from benchmarks.measure import OURS, timed
from benchmarks.peers import smc_log_evidence, stock_model
from benchmarks.warp3 import nutpie_draws, warp3
from tests.truth.quadrature import TABLES

COUNTS, TRIALS, EXACT = TABLES["A"]
DIMENSION = sum(COUNTS.shape)
OUR_SEEDS = 30


def ours(name, seed):
    model = om.integration_models(COUNTS, trials=TRIALS)[name]
    result, seconds = measure.timed_evidence(model, seed)
    return result.log_evidence, seconds


@cache
def warm_stock_model(name):
    model = stock_model(name, COUNTS, TRIALS)
    smc_log_evidence(model, 0)
    return model


def sample_smc(name, seed):
    return timed(smc_log_evidence, warm_stock_model(name), seed)


@cache
def compiled_for_nutpie(name):
    return nutpie.compile_pymc_model(stock_model(name, COUNTS, TRIALS))


def nutpie_and_warp3(name, seed):
    idata, sampling = timed(nutpie_draws, compiled_for_nutpie(name), seed)
    logs = [np.log(idata["posterior"][factor].to_numpy()) for factor in ("rows", "columns")]
    draws = np.concatenate([log[..., :-1] - log[..., -1:] for log in logs], axis=-1)
    value, bridging = warp3(name, draws, {"counts": COUNTS, "trials": TRIALS}, seed)
    return value, sampling + bridging


def dynesty(name, seed):
    from dynesty import NestedSampler

    def run():  # It takes one point at a time.
        likelihood, prior = table_likelihood(name, COUNTS, TRIALS), ordered_supports(COUNTS.shape)
        sampler = NestedSampler(likelihood, prior, DIMENSION, rstate=np.random.default_rng(seed))
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1]

    return timed(run)


def nautilus(name, seed):
    from nautilus import Sampler

    def run():
        likelihood, prior = table_likelihood(name, COUNTS, TRIALS), ordered_supports(COUNTS.shape)
        sampler = Sampler(
            lambda cube: prior(cube.T).T,
            lambda points: likelihood(points.T),
            n_dim=DIMENSION,
            vectorized=True,
            seed=seed,
        )
        sampler.run(discard_exploration=True)  # Its manual's advice for an unbiased evidence.
        return sampler.log_z

    return timed(run)


PEERS = {"smc": sample_smc, "warp3": nutpie_and_warp3, "dynesty": dynesty, "nautilus": nautilus}


def warm(names, peers, seeds):
    runs = []
    for name in names:
        ours(name, 0)
        for tool in (OURS, *peers):
            for seed in range(max(seeds, OUR_SEEDS) if tool == OURS else seeds):
                value, seconds = PEERS.get(tool, ours)(name, seed)
                runs.append((name, tool, value - EXACT[name], seconds))
    table = measure.efficiencies(runs)
    measure.show("Warm, for each model", table)
    measure.show(
        "Geometric means (targets: smc 1,000 in efficiency and 10 in time; warp3 100)",
        table.drop(columns="runs").groupby("tool", sort=False).agg(gmean),
    )


def first_comparison(tool):
    def run():
        if tool == OURS:
            models = om.integration_models(COUNTS, trials=TRIALS)
            return oc.compare(models, random_seed=0, progressbar=False).table
        return [smc_log_evidence(stock_model(name, COUNTS, TRIALS), 0) for name in RULES]

    return {"seconds": timed(run)[1], "peak MB": measure.megabytes()}


def cold():
    rows = {tool: measure.in_new_process(first_comparison, tool) for tool in (OURS, "smc")}
    table = pd.DataFrame(rows).T
    table["time ratio"] = table["seconds"] / table.loc[OURS, "seconds"]
    measure.show("Building and comparing all three, cold (targets: 5 in time; 1,000 MB)", table)


def main():
    parser = measure.command_line(__doc__, seeds=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["smc", "warp3"])
    parser.add_argument("--models", nargs="+", choices=RULES, default=list(RULES))
    parser.add_argument("--parts", nargs="+", choices=["warm", "cold"], default=["warm", "cold"])
    arguments = parser.parse_args()
    if "warm" in arguments.parts:
        warm(arguments.models, arguments.peers, arguments.seeds)
    if "cold" in arguments.parts:
        cold()


if __name__ == "__main__":
    main()
