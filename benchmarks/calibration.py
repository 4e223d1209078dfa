"""Are the error bars honest? Runs models of known evidence over many seeds.

python -m benchmarks.calibration cases          # every kind of model, 20 seeds
python -m benchmarks.calibration tables         # FLMP, LIM and TSD, 200 seeds
python -m benchmarks.calibration fresh          # simulated 2 x J tables
python -m benchmarks.calibration hierarchies    # 30 to 1,000 parameters
python -m benchmarks.calibration groups         # 7 tasks under 9 kinds of group, 10 to 1,000 people
python -m benchmarks.calibration learning       # hierarchical Q-learning, 50 seeds
python -m benchmarks.calibration unseen         # 20 models that were written blind
python -m benchmarks.calibration adversarial
python -m benchmarks.calibration fields         # random walks, basis functions, a horseshoe
python -m benchmarks.calibration mirrors        # mirror modes, and second modes in large models
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import occam_models as om
import occam_pymc as oc
from tests.truth import hierarchies
from tests.truth.adversarial import ADVERSARIAL
from tests.truth.cases import CASES, Case
from tests.truth.fields import FIELDS
from tests.truth.groups import GROUPS
from tests.truth.learning import LEARNING
from tests.truth.mirrors import MIRRORS
from tests.truth.quadrature import TABLES, exact_log_evidence
from tests.truth.unseen import UNSEEN

BUILDERS = {"FLMP": om.flmp, "LIM": om.lim, "TSD": om.tsd}
SUITES = {
    "cases": (CASES, 20),
    "adversarial": (ADVERSARIAL, 20),
    "mirrors": (MIRRORS, 6),
    "fields": (FIELDS, 20),
    "groups": (GROUPS, 5),
    "learning": (LEARNING, 50),
    "unseen": (UNSEEN, 4),
}
EXACT = 1e-9  # A model without parameters has no error, and no z score.


def table_case(rule, counts, trials):
    model = BUILDERS[rule](np.asarray(counts), trials=trials)
    return Case(model, exact_log_evidence(rule, counts, trials))


def simulated_table(index):
    """Tables of 3 to 9 levels and 5 to 500 trials; every third has all-0 and all-n cells."""
    rng = np.random.default_rng(index)
    trials = [5, 20, 60, 150, 500][index % 5]
    rows, columns = (np.sort(rng.normal(0, 1.2, n)) for n in (2, rng.integers(3, 10)))
    counts = rng.binomial(trials, 1 / (1 + np.exp(-rows[:, None] - columns)))
    if index % 3 == 0:
        counts[0, 0], counts[1, -1] = 0, trials
    return counts, trials


def suite(name):
    """The cases by name, and the default number of seeds."""
    if name == "tables":
        tables = {key: (table.counts, table.trials) for key, table in TABLES.items()}
    elif name == "fresh":
        tables = {f"simulated {index}": simulated_table(index) for index in range(15)}
    elif name == "hierarchies":
        cases = {
            f"{build.__name__} {size} {'centred' if centred else 'non-centred'}": partial(
                build, size, centred
            )
            for build in (hierarchies.hierarchical_binomial, hierarchies.hierarchical_normal)
            for size in (30, 100, 300, 1000)
            for centred in (True, False)
        }
        for data, setting in {"weak": (0.1, 1.0), "strong": (1.0, 0.03)}.items():
            for form, centred in {"centred": True, "non-centred": False}.items():
                cases[f"LKJ {data} {form}"] = partial(
                    hierarchies.correlated_effects, *setting, centred
                )
        for size in (50, 100):
            cases[f"regression {size}"] = partial(hierarchies.correlated_regression, size)
        return cases, 12
    else:
        return SUITES[name]
    cases = {
        f"{rule} {key}": partial(table_case, rule, *table)
        for key, table in tables.items()
        for rule in BUILDERS
    }
    return cases, 200 if name == "tables" else 4


def run_case(name, build, seeds, method):
    warnings.simplefilter("ignore")
    model, exact, options = build()
    rows = []
    for seed in range(seeds):
        start = time.process_time()
        # Cases get different seeds, or similar ones would share their luck.
        rng = np.random.default_rng([seed, *name.encode()])
        result = oc.evidence(
            model, method=method, cores=1, random_seed=rng, progressbar=False, **options
        )
        error, seconds = result.log_evidence - exact, time.process_time() - start
        plan, size = result.plans["used"].idxmax(), result._fit.model.layout.dimension
        rows.append((name, error, result.se, result.reliable, seconds, plan, size))
    columns = ["case", "error", "se", "reliable", "seconds", "plan", "parameters"]
    return pd.DataFrame(rows, columns=columns)


def summary(runs):
    trusted = runs[runs["reliable"] & (runs["se"] + runs["error"].abs() > EXACT)]
    z = (trusted["error"] / trusted["se"]).abs()
    return pd.Series(
        {
            "runs": len(runs),
            "unreliable": (~runs["reliable"]).sum(),
            "bias": trusted["error"].mean(),
            "rmse": np.sqrt((trusted["error"] ** 2).mean()),
            "mean se": runs["se"].mean(),
            "max se": runs["se"].max(),
            "covered": (z < 1.96).mean(),
            "beyond 4": (z > 4).sum(),
            "max z": z.max(),
            "seconds": runs["seconds"].median(),
        }
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=["tables", "fresh", "hierarchies", *SUITES])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the names of cases")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--cores", type=int, default=-1)
    arguments = parser.parse_args()
    cases, seeds = suite(arguments.suite)
    runs = pd.concat(
        Parallel(arguments.cores)(
            delayed(run_case)(name, build, arguments.seeds or seeds, arguments.method)
            for name, build in cases.items()
            if any(part in name for part in arguments.only)
        )
    )
    table = runs.groupby("case", sort=False).apply(summary)
    table.loc["all"] = summary(runs)
    sizes = pd.cut(runs["parameters"], [-1, 9, 30, 100, 300, np.inf]).array
    for part in (table, *(runs.groupby(key).apply(summary) for key in ("plan", sizes))):
        print(part.to_string(float_format="{:.4g}".format), end="\n\n")


if __name__ == "__main__":
    main()
