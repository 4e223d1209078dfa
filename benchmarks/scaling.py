"""What the engine adds to the arithmetic, and how time and memory grow with the job.

python -m benchmarks.scaling [--parts overhead observations models calls display]
"""

import gc
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import occam_models as om
import occam_pymc as oc
from benchmarks import measure, storage
from benchmarks.by_hand import RULES, table_likelihood
from benchmarks.measure import timed
from tests.truth.quadrature import TABLES

COUNTS, TRIALS, _ = TABLES["A"]
BATCHES = (64, 256, 1024, 4096)


def trial_data(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=rows)
    return x, (rng.random(rows) < expit(0.3 + 0.8 * x)).astype(int)


def trial_model(rows, prior_sd=1.0):
    x, y = trial_data(rows)
    with pm.Model() as model:
        intercept, slope = pm.Normal("intercept"), pm.Normal("slope", 0, prior_sd)
        pm.Bernoulli("y", logit_p=intercept + slope * x, observed=y)
    return model


def trial_density(rows):
    x, y = trial_data(rows)
    signed = (1 - 2 * y)[:, None] * np.column_stack([np.ones(rows), x])
    return lambda z: -np.log1p(np.exp(signed @ z)).sum(0) - (z**2).sum(0) / 2 - np.log(2 * np.pi)


def table_model(name):
    return om.integration_models(COUNTS, trials=TRIALS)[name]


def table_density(name):
    """Up to a constant, over the log ratios of the spacings between supports."""
    likelihood = table_likelihood(name, COUNTS, TRIALS)

    def density(z):
        supports, log_prior = [], 0
        for part in np.split(z, [len(COUNTS)]):
            sums = np.exp(part).cumsum(axis=0)
            total = sums[-1] + 1
            supports.append(sums / total)
            log_prior += part.sum(axis=0) - (len(part) + 1) * np.log(total)
        return log_prior + likelihood(np.concatenate(supports))

    return density


def seconds_by_hand(density, dimension):
    """The cost of one evaluation, at the batch size that suits NumPy best."""
    rng = np.random.default_rng(0)
    return min(
        storage.seconds(partial(density, rng.normal(size=(dimension, size))), 10) / size
        for size in BATCHES
    )


def overhead(arguments):
    jobs = {n: (partial(table_model, n), table_density(n), sum(COUNTS.shape)) for n in RULES}
    for rows in (100, 1000):
        jobs[f"{rows} trials"] = partial(trial_model, rows), trial_density(rows), 2
    table = {}
    for name, (build, density, dimension) in jobs.items():
        measure.timed_evidence(build(), 0)
        runs = [measure.timed_evidence(build(), seed) for seed in range(arguments.seeds)]
        count, seconds = np.mean([(result.n_evaluations, spent) for result, spent in runs], axis=0)
        plain = count * seconds_by_hand(density, dimension)
        table[name] = count, seconds, plain, seconds / plain
    columns = ["evaluations", "evidence", "NumPy", "ratio"]
    measure.show(
        "A warm evidence over its evaluations by hand (target: 3)",
        pd.DataFrame.from_dict(table, orient="index", columns=columns),
    )


def comparison_cost(rows, n_models, seeds):
    """The seconds of a warm comparison, LOO included, and of its evidences alone."""

    def models(rows):
        return {f"model {k}": trial_model(rows, 1.0 + k) for k in range(n_models)}

    def compared(models, seed):
        return oc.compare(models, random_seed=seed, progressbar=False).table

    compared(models(min(rows, 100)), 0)
    runs = []
    for seed in range(seeds):
        whole = timed(compared, models(rows), seed)[1]
        parts = sum(measure.timed_evidence(model, seed)[1] for model in models(rows).values())
        runs.append((whole, parts))
    whole, parts = np.mean(runs, axis=0)
    return {"compare": whole, "over its evidences": whole / parts, "peak MB": measure.megabytes()}


def growth(name, costs):
    table = pd.DataFrame.from_dict(costs, orient="index").rename_axis(name)
    table["over the row above"] = table["compare"] / table["compare"].shift()
    measure.show(f"Ten times the {name} (targets: 2 over its evidences; 2,000 MB; 12)", table)


def observations(arguments):
    sizes = [arguments.rows // 10**k for k in (3, 2, 1, 0) if arguments.rows >= 10 ** (k + 1)]
    costs = {
        rows: comparison_cost(rows, 2, arguments.seeds if rows <= 1000 else 1) for rows in sizes
    }
    growth("observations", costs)


def models(arguments):
    growth("models", {n: comparison_cost(100, n, arguments.seeds) for n in (2, 20)})


def memory_over_calls(count):
    """Every call has a new model with new data, as in a loop over participants."""
    rng, sizes = np.random.default_rng(0), {}
    for call in range(1, count + 1):
        with pm.Model() as model:
            pm.Binomial("y", 50, pm.Beta("rate", 2, 2), observed=rng.binomial(50, 0.6, 4))
        measure.timed_evidence(model, call)
        if call % max(count // 5, 1) == 0:
            gc.collect()
            sizes[call] = measure.megabytes("VmRSS")
    return pd.Series(sizes, name="MB").rename_axis("calls")


def calls(arguments):
    sizes = measure.in_new_process(memory_over_calls, arguments.calls)
    table = sizes.to_frame().assign(growth=sizes - sizes.iloc[0])
    measure.show("Memory over many calls (target: no growth)", table)


def display(arguments):
    def importing(name):
        command = [sys.executable, "-c", f"import {name}"]
        return min(timed(subprocess.run, command, check=True)[1] for _ in range(2))

    ours, theirs = importing("occam_pymc"), importing("pymc")
    print(f"\nimport: {ours:.2f} s ({ours / theirs:.2f} x PyMC's)")
    storage.main()


PARTS = {part.__name__: part for part in (overhead, models, observations, calls, display)}


def main():
    parser = measure.command_line(__doc__, seeds=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rows", type=int, default=100_000, help="the most observations")
    parser.add_argument("--calls", type=int, default=1000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
