"""What the toolbox costs beside an evidence, and whether its error bars are honest.

Usage: OMP_NUM_THREADS=1 python -m benchmarks.toolbox [--seeds 100]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import occam_models as om
import occam_pymc as oc
from tests.classical.linear import line
from tests.truth.quadrature import TABLES

REPEATS = 2
QUIET = {"progressbar": False}


def seconds(work: Callable[..., object]) -> float:
    """The mean CPU time, once everything is compiled."""
    times = []
    for seed in range(REPEATS + 1):
        start = time.process_time()
        work(random_seed=seed)
        times.append(time.process_time() - start)
    return float(np.mean(times[1:]))


def model_sets() -> dict[str, dict]:
    sets = {
        f"table {name}": om.integration_models(TABLES[name].counts, trials=20) for name in "ABC"
    }
    sets["retention"] = om.retention_models([1, 3, 6, 9, 12, 18], [94, 77, 40, 26, 24, 16], 100)
    rng = np.random.default_rng(0)
    for count, degrees in ((30, (2, 9)), (2000, (1, 2))):
        x = np.linspace(-1, 1, count)
        y = 1 + x + 2 * x**2 + rng.normal(0, 0.4, count)
        sets[f"polynomials, {count} points"] = {str(k): om.polynomial(x, y, k) for k in degrees}
    return sets


def costs() -> pd.DataFrame:
    rows = {}
    for name, models in model_sets().items():
        first = next(iter(models.values()))
        fewer, more = (seconds(partial(oc.cross_validate, first, folds=k, **QUIET)) for k in (3, 6))
        row = rows[name] = {
            "compare": seconds(partial(oc.compare, models, **QUIET)),
            "criteria": seconds(partial(oc.criteria, models)),
            "evidence": seconds(partial(oc.evidence, first, **QUIET)),
            "fold": (more - fewer) / 3,
        }
        row["criteria / compare"] = row["criteria"] / row["compare"]
        row["fold / evidence"] = row["fold"] / row["evidence"]
    return pd.DataFrame(rows).T


def agreement() -> pd.DataFrame:
    """Each estimator's distance from the exact value, in its own standard errors."""
    rows = {}
    for table in "ABC":
        for name, model in om.integration_models(TABLES[table].counts, trials=20).items():
            row = rows[table, name] = {}
            for method in ("bridge", "smc", "prior", "gibbs"):
                found = oc.evidence(model, method=method, target_se=0.05, random_seed=1, **QUIET)
                row[method] = (found.log_evidence - TABLES[table].exact[name]) / found.se
    return pd.DataFrame(rows).T


def coverage(seeds: int) -> pd.DataFrame:
    """How often the exact value lies within 1.96 standard errors."""
    errors: dict[str, list[float]] = {key: [] for key in ("prior", "gibbs", "elpd", "elpd_joint")}
    model, data = om.lim(TABLES["A"].counts, trials=20), line(12)
    linear, labels, everything = data.model(), np.arange(12) % 2, np.arange(12)
    halves = [(everything[labels == k], everything[labels != k]) for k in (0, 1)]
    elpd = sum(data.log_predictive([i], training) for held, training in halves for i in held)
    joint = sum(data.log_predictive(*half) for half in halves)
    for seed in range(seeds):
        for method in ("prior", "gibbs"):
            found = oc.evidence(model, method=method, target_se=0.1, random_seed=seed, **QUIET)
            errors[method].append((found.log_evidence - TABLES["A"].exact["LIM"]) / found.se)
        row = oc.cross_validate(linear, by=labels, random_seed=seed, **QUIET).table.iloc[0]
        errors["elpd"].append((row["elpd"] - elpd) / row["mc_se"])
        errors["elpd_joint"].append((row["elpd_joint"] - joint) / row["joint_mc_se"])
    z = pd.DataFrame(errors)
    return pd.DataFrame({"covered": (z.abs() < 1.96).mean(), "mean z": z.mean(), "sd z": z.std()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="repeats for the coverage")
    seeds = parser.parse_args().seeds
    for title, measure in (
        ("CPU seconds. The targets for the two ratios are 1 and 1.5.", costs),
        ("Error over standard error", agreement),
        (f"Coverage over {seeds} seeds", partial(coverage, seeds)),
    ):
        print(f"{title}\n{measure().round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
