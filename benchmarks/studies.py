"""The speed of studies, and the listeners of the asi/ashi experiments against quadrature.

python -m benchmarks.studies [listeners cores scaling grid memory] [--data FOLDER]
"""

import argparse
import gc
import resource
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pymc as pm

import occam_pymc as oc
from benchmarks.paper_experiment import experiment, report_errors, time_peer
from occam_models import integration_models, tabulate
from tests.truth.quadrature import TABLES, exact_log_evidence

DESIGN = {"factors": ["visual", "audio_level"], "response": "response_ashi"}
QUIET = {"random_seed": 1, "progressbar": False}


def timed[T](call: Callable[[], T], clock=time.process_time) -> tuple[T, float]:
    start = clock()
    return call(), clock() - start


def listeners(arguments: argparse.Namespace) -> None:
    if arguments.data is None:
        print("Pass --data, the folder of audiovisual_asi_ashi_trials.csv.")
        return
    trials = pd.read_csv(arguments.data / "audiovisual_asi_ashi_trials.csv")
    trials = trials.dropna(subset="response_ashi").astype(
        {
            "visual": pd.CategoricalDtype(["s", "sh"], ordered=True),
            "audio_level": pd.CategoricalDtype(range(1, 7), ordered=True),
        }
    )
    options = {"target_se": arguments.target_se, "cores": 1, **QUIET}
    result, seconds = timed(
        lambda: oc.compare_groups(
            lambda rows: integration_models(rows, **DESIGN), trials, "subject", **options
        )
    )
    print(f"{result.log_evidence.size} evidences in {seconds:.1f} s on one core, from cold")
    print(result.table.round(3).to_string(), *result.warnings, sep="\n")
    tables = [tabulate(rows, **DESIGN) for _, rows in trials.groupby("subject")]
    rows = np.unique(np.linspace(0, len(tables) - 1, arguments.checked).astype(int))
    checked = [(tables[k].counts, tables[k].trials) for k in rows]
    exact = np.array([[exact_log_evidence(n, *table) for n in result.models] for table in checked])
    report_errors(result, rows, exact)
    step = max(1, len(rows) // 3)
    peer = time_peer(checked[::step], exact[::step], result.models)
    print(f"Ratio: {peer * result.log_evidence.size / seconds:.1f} (target 20)")


def cores(arguments: argparse.Namespace) -> None:
    """The wall clock needs two idle cores. CPU seconds give the ratio on a busy machine too."""

    def run(count: int) -> tuple[oc.Recovery, float, float]:
        (result, cpu), wall = timed(
            lambda: timed(lambda: experiment(arguments.datasets, cores=count)), time.perf_counter
        )
        return result, cpu, wall

    (two, own, shared), (one, whole, alone) = run(2), run(1)
    workers = sorted(sum(child.cpu_times()[:2]) for child in psutil.Process().children())[-2:]
    print(f"Wall clock: one core {alone:.1f} s; two, with their start, {shared:.1f} s")
    print(f"Ratio: {alone / shared:.2f} (target 1.7)")
    print(f"CPU: alone {whole:.1f} s; workers {workers[0]:.1f} and {workers[1]:.1f}; own {own:.1f}")
    print(f"Ratio to the busier worker and this process: {whole / (workers[1] + own):.2f}")
    print(f"Identical: {one.log_evidence.equals(two.log_evidence)}")


def two_rates(rows: pd.DataFrame) -> dict[str, pm.Model]:
    models = {}
    for name, shape in {"same": (), "different": 2}.items():
        with pm.Model() as models[name]:
            pm.Binomial("y", n=20, p=pm.Uniform("rate", shape=shape), observed=rows["hits"])
    return models


def groups(count: int) -> pd.DataFrame:
    hits = np.random.default_rng(count).integers(21, size=2 * count)
    data = pd.DataFrame({"group": np.repeat(np.arange(count), 2), "hits": hits})
    return oc.compare_groups(two_rates, data, "group", target_se=0.05, cores=1, **QUIET).table


def scaling(arguments: argparse.Namespace) -> None:
    models = two_rates(pd.DataFrame({"hits": [0, 0]}))

    def datasets(count: int) -> pd.DataFrame:
        return oc.recover(models, n_datasets=count, criteria=["evidence"], cores=1, **QUIET).table

    for study, few in ((groups, arguments.groups // 10), (datasets, 100)):
        study(10)
        small, large = (timed(lambda n=n, study=study: study(n))[1] for n in (few, 10 * few))
        print(f"{few} {study.__name__} {small:.2f} s, ten times as many {large:.2f} s")
        print(f"Ratio: {large / small:.1f} (target 12 at most)")


def grid(arguments: argparse.Namespace) -> None:
    def build(prior: float) -> dict[str, pm.Model]:
        return integration_models(TABLES["A"].counts, trials=20, prior=prior)

    priors = [1.5, 2, 3]
    oc.sensitivity(build, {"prior": [2.5]}, cores=1, **QUIET)
    models = [model for prior in priors for model in build(prior).values()]
    oc.evidence(models[0], **QUIET)
    warm = timed(lambda: [oc.evidence(model, **QUIET) for model in models])[1]
    whole = timed(lambda: oc.sensitivity(build, {"prior": priors}, cores=1, **QUIET))[1]
    print(f"A grid point costs {whole / warm:.2f} warm evidences a model (target 1.5 at most)")


def memory(arguments: argparse.Namespace) -> None:
    for call in range(4):
        groups(50 + call)
        gc.collect()
        print(f"Peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (listeners, cores, scaling, grid, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--target-se", type=float, help="for listeners; SMC errs by about 0.05")
    parser.add_argument("--checked", type=int, default=48, help="listeners for quadrature")
    parser.add_argument("--datasets", type=int, default=300, help="a cell, to time the cores")
    parser.add_argument("--groups", type=int, default=200, help="the larger study in scaling")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.parts or ["listeners", "scaling", "grid"]:
        print(f"\n{name}")
        parts[name](arguments)


if __name__ == "__main__":
    main()
