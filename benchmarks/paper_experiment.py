"""The recovery experiment of Myung and Pitt (1997): its speed, its errors and its result.

    python -m benchmarks.paper_experiment [--datasets 100] [--checked 10] [--sse]

The paper's parameter values were not available. These three sets, from weak to strong cues,
were fixed before any result was seen.
"""

import argparse
import time

import numpy as np
import pandas as pd

import occam_pymc as oc
from benchmarks.peers import smc_log_evidence, stock_model
from occam_models import integration_models
from tests.truth.quadrature import exact_log_evidence

TRIALS = 20
SETS = {
    name: {"factor_1_support": [row, 1 - row], "factor_2_support": np.linspace(end, 1 - end, 8)}
    for name, row, end in [("weak", 0.4, 0.3), ("medium", 0.3, 0.2), ("strong", 0.15, 0.05)]
}
CLEAR_MARGIN = 0.3


def experiment(n_datasets: int, **options) -> oc.Recovery:
    models = integration_models(np.zeros((2, 8), dtype=int), trials=TRIALS)
    options = {"criteria": ["evidence"], "cores": 1, "random_seed": 1997, **options}
    return oc.recover(models, n_datasets=n_datasets, parameters=SETS, progressbar=False, **options)


def report_errors(
    result: oc.Recovery | oc.GroupComparison, rows: np.ndarray, exact: np.ndarray
) -> None:
    """How the estimates of these `rows`, and their error bars, stand to the `exact` values."""
    errors = result.log_evidence.iloc[rows] - exact
    z = errors / result.se.iloc[rows]
    table = {
        "bias": errors.mean(),
        "rmse": np.sqrt((errors**2).mean()),
        "rms z": np.sqrt((z**2).mean()),
        "largest z": z.abs().max(),
        "within 1.96 se": (z.abs() < 1.96).mean(),
        "reliable": result.reliable.mean(),
    }
    print(f"Against quadrature, on {len(rows)} tables:\n{pd.DataFrame(table).round(3)}")


def time_peer(tables: list[tuple], exact: np.ndarray, names: list[str]) -> float:
    """The warm CPU seconds of `pm.sample_smc` for one evidence of a `(counts, trials)` table."""
    for name in names:
        smc_log_evidence(stock_model(name, *tables[0]), 0)
    start = time.process_time()
    estimates = [
        [smc_log_evidence(stock_model(name, *table), seed) for name in names]
        for seed, table in enumerate(tables)
    ]
    seconds = (time.process_time() - start) / exact.size
    error = np.sqrt(np.mean((estimates - exact) ** 2))
    print(f"pm.sample_smc: {seconds:.2f} s for an evidence, rmse {error:.3f} over {exact.size}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", type=int, default=100, help="for each set and generator")
    parser.add_argument("--checked", type=int, default=15, help="of those, by quadrature")
    parser.add_argument("--peer", type=int, default=5, help="tables for pm.sample_smc")
    parser.add_argument("--sse", action="store_true", help="run least squares as well")
    arguments = parser.parse_args()

    start = time.process_time()
    result = experiment(arguments.datasets)
    seconds, names, counts = time.process_time() - start, result.models, result.datasets["y"]
    print(f"{result.log_evidence.size:,} evidences in {seconds:.1f} s on one core, from cold")

    rows = np.flatnonzero(result.index.get_level_values("dataset") < arguments.checked)
    exact = np.array([[exact_log_evidence(n, counts[k], TRIALS) for n in names] for k in rows])
    report_errors(result, rows, exact)
    is_clear = np.diff(np.sort(exact))[:, -1] > CLEAR_MARGIN
    agrees = result.log_evidence.to_numpy()[rows].argmax(axis=1) == exact.argmax(axis=1)
    print(f"The choice agrees on {agrees[is_clear].sum()} of {is_clear.sum()} with a clear margin")

    if arguments.peer:
        some = np.linspace(0, len(rows) - 1, arguments.peer).astype(int)
        peer = time_peer([(counts[k], TRIALS) for k in rows[some]], exact[some], names)
        print(f"Ratio: {peer * result.log_evidence.size / seconds:.0f} (target 100)")
    if arguments.sse:
        result = experiment(arguments.datasets, criteria=["evidence", "sse"], cores=None)
    for criterion in result.criteria:
        print(f"\nChosen by {criterion}:\n{result.confusion(criterion, by_set=True).round(2)}")


if __name__ == "__main__":
    main()
