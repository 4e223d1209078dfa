"""What it costs to check batched densities against PyTensor's own evaluation.

python -m benchmarks.checking

The checks are timed inside the job, since two runs of it differ by more than they take.
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

import occam_models as om
import occam_pymc as oc
from benchmarks.functions import two_rates
from benchmarks.measure import command_line, in_new_process, show, timed
from occam_pymc.batching import BatchedFunction
from occam_pymc.evidences import fitting
from tests.truth.quadrature import TABLES

QUIET = {"random_seed": 1, "progressbar": False}


def first_compare():
    oc.compare(om.integration_models(TABLES["A"].counts, trials=20), **QUIET)


def study(**options):
    hits = np.random.default_rng(0).integers(21, size=400)
    data = pd.DataFrame({"group": np.arange(200).repeat(2), "hits": hits})
    oc.compare_groups(two_rates, data, "group", cores=1, **options, **QUIET)


def loose_study():
    study(target_se=0.05)


def measured(job):
    spent, depth = [], []

    def clocked(check):
        def run(*arguments):
            depth.append(1)
            result, seconds = timed(check, *arguments)
            depth.pop()
            spent.append(0 if depth else seconds)
            return result

        return run

    with ExitStack() as stack:
        for owner, name in ((BatchedFunction, "_check"), (fitting, "_is_confirmed")):
            stack.enter_context(patch.object(owner, name, clocked(getattr(owner, name))))
        _, seconds = timed(job)
    return {
        "seconds": seconds,
        "checks": sum(spent),
        "added, %": 100 * sum(spent) / (seconds - sum(spent)),
    }


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    jobs = {
        "A first compare of FLMP, LIM and TSD": first_compare,
        "200 groups": study,
        "200 groups, target_se=0.05": loose_study,
    }
    show(
        "In new processes",
        pd.DataFrame({k: in_new_process(measured, v) for k, v in jobs.items()}).T,
    )
