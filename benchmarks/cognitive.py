"""Cognitive models as users write them: agreement over seeds, and speed beside `pm.sample_smc`.

python -m benchmarks.cognitive [--only GCM Wald]

Each model gets a new process with empty compile caches. Ours goes first, so whatever the two
tools share is warm for `sample_smc`. Errors are against quadrature.
"""

import pandas as pd

from benchmarks import measure
from benchmarks.measure import OURS, timed
from benchmarks.peers import smc_log_evidence
from tests.truth.cognitive import COGNITIVE

OUR_SEEDS = 10


def run_model(name, seeds):
    """Rows for `efficiencies`, and a summary of the first calls and of our error bars."""
    build = COGNITIVE[name]
    model, exact, options = build()
    first = measure.timed_evidence(model, 0, **options)[1]
    runs, results = [], []
    for seed in range(max(seeds, OUR_SEEDS)):
        result, seconds = measure.timed_evidence(build().model, seed, **options)
        runs.append((name, OURS, result.log_evidence - exact, seconds))
        results.append(result)
    their_first = timed(smc_log_evidence, model, 0)[1]
    for seed in range(seeds):
        value, seconds = timed(smc_log_evidence, model, seed)
        runs.append((name, "smc", value - exact, seconds))
    return runs, {
        "exact": f"{exact:.3f}",
        "largest se": max(result.se for result in results),
        "largest z": max(abs(result.log_evidence - exact) / result.se for result in results),
        "unreliable": sum(not result.reliable for result in results),
        "first call": first,
        "smc's first": their_first,
        "first ratio": their_first / first,
    }


def main():
    parser = measure.command_line(__doc__, seeds=3)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the names of models")
    arguments = parser.parse_args()
    runs, summaries = [], {}
    for name in COGNITIVE:
        if any(part in name for part in arguments.only):
            rows, summaries[name] = measure.in_new_process(run_model, name, arguments.seeds)
            runs += rows
    measure.show(
        "Agreement over seeds, and first calls (target: a ratio above 1)",
        pd.DataFrame.from_dict(summaries, orient="index"),
    )
    measure.show(
        "Warm (targets: 100 in efficiency; 20 for Q-learning and the black box)",
        measure.efficiencies(runs),
    )


if __name__ == "__main__":
    main()
