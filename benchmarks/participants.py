"""The evidence of hierarchical cognitive models, beside nutpie's fit and another release.

python -m benchmarks.participants learning --baseline OTHER_CHECKOUT
python -m benchmarks.participants races listeners --data DATA_FOLDER
python -m benchmarks.participants scaling
"""

import multiprocessing
import os
import resource
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd

import occam_models as om
from benchmarks import measure, participant_models
from benchmarks.measure import timed
from benchmarks.published import LISTENER_DESIGN, listener_trials
from benchmarks.warp3 import nutpie_draws
from tests.truth.learning import LEARNING, q_learning_model


def listeners(folder, rule):
    return getattr(om, rule)(
        listener_trials(folder, "1a"), **LISTENER_DESIGN, participant="subject"
    )


def models(part, folder):
    if part == "learning":
        settings = {name: getattr(case, "keywords", {}) for name, case in LEARNING.items()}
        builders = {name: partial(q_learning_model, **given) for name, given in settings.items()}
        return {**builders, "two rates": participant_models.bandit}
    if part == "races":
        forstmann = partial(participant_models.forstmann, folder)
        simulated, three = participant_models.simulated_race, partial(forstmann, 3)
        return {"simulated LBA": simulated, "Forstmann": forstmann, "race of three": three}
    if part == "listeners":
        return {rule.upper(): partial(listeners, folder, rule) for rule in ("flmp", "lim", "tsd")}
    sizes = [(40, 150), (400, 150), (40, 1500)]
    return {f"{n} x {trials}": partial(q_learning_model, n, trials) for n, trials in sizes}


def evidence(build, seed):
    result, seconds = measure.timed_evidence(build(), seed)
    return seconds, result.log_evidence, result.se, result.reliable, measure.megabytes()


def fit(build, seed):
    return timed(nutpie_draws, nutpie.compile_pymc_model(build()), seed)[1:]


def report(pipe, limit, work, *arguments):
    warnings.simplefilter("ignore")
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # As `cores=1`, which another release may lack.
    resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    pipe.send(work(*arguments))


def apart(limit, checkout, work, *arguments):
    """Run in a new process that imports the product from `checkout`. Nothing, if it is too slow."""
    spawn = multiprocessing.get_context("spawn")
    (ours, theirs), path = spawn.Pipe(), sys.path[:]
    process = spawn.Process(target=report, args=(theirs, limit, work, *arguments))
    sys.path[:0] = [os.fspath(checkout), os.fspath(checkout / "models")] if checkout else []
    process.start()
    sys.path[:] = path
    process.join()
    if process.exitcode > 0:
        raise RuntimeError(f"{work.__name__} failed.")
    return ours.recv() if ours.poll() else (np.inf,)


def yardstick(folder):
    """The seconds that 100,000 of Forstmann's likelihoods take in hand-written NumPy."""
    log_likelihood = participant_models.forstmann_by_hand(folder)
    point = np.tile(np.log([1.3, 1.25, 1, 0.7, 1.4, 3, 0.17]), (19, 1))
    return 50 * timed(lambda: [log_likelihood(point) for _ in range(2000)])[1]


def main():
    parser = measure.command_line(__doc__, seeds=3)
    parser.add_argument("parts", nargs="+", choices=["learning", "races", "listeners", "scaling"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--baseline", type=Path, help="a checkout of another release")
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the names of models")
    parser.add_argument("--nutpie", action="store_true", help="time 4 x 1,000 draws too")
    parser.add_argument("--limit", type=int, default=900, help="CPU seconds for any one run")
    arguments = parser.parse_args()
    run = partial(apart, arguments.limit)
    for part in arguments.parts:
        for name, build in models(part, arguments.data).items():
            if not any(piece in name for piece in arguments.only):
                continue
            runs = {seed: run(None, evidence, build, seed) for seed in range(arguments.seeds)}
            typical = np.median([seconds for seconds, *_ in runs.values()])
            if arguments.baseline:
                runs["baseline"] = run(arguments.baseline.resolve(), evidence, build, 0)
            if arguments.nutpie:
                runs["nutpie"] = run(None, fit, build, 0)
            if name == "Forstmann":
                runs["by hand"] = (yardstick(arguments.data),)
            columns = ["seconds", "log evidence", "se", "reliable", "peak MB"]
            rows = {key: dict(zip(columns, row, strict=False)) for key, row in runs.items()}
            table = pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns)
            table["log evidence"] = table["log evidence"].map("{:.3f}".format, na_action="ignore")
            measure.show(name, table.assign(**{"over our median": table["seconds"] / typical}))


if __name__ == "__main__":
    main()
