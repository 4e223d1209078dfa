"""Jobs in processes of their own: interrupted, short of memory, or sharing a compile cache."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pymc as pm
import pytest

import occam_pymc as oc
from tests.studies.rates import QUICK, assert_identical, build, rate_models, subjects

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Signals and caps differ.")

QUIET = {"random_seed": 1, "progressbar": False}
STUDIES = {
    "groups": lambda **options: oc.compare_groups(build, subjects(30), "subject", **options),
    "recovery": lambda **options: oc.recover(rate_models([0, 0]), n_datasets=30, **options),
    "grid": lambda **options: oc.sensitivity(
        lambda shape: rate_models([3, 9], 20, shape), {"shape": np.linspace(1, 3, 30)}, **options
    ),
}
INTERRUPTED = """
import signal, sys
from tests.test_stress import QUICK, STUDIES

signal.signal(signal.SIGINT, signal.default_int_handler)
STUDIES[sys.argv[1]](**QUICK | {"cores": 2}, checkpoint=sys.argv[2])
"""
CAPPED = """
import resource, sys, types
import psutil
import tests.test_stress as jobs

# A machine with a gigabyte to spare: work that is not refused ends in a MemoryError.
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
psutil.virtual_memory = lambda: types.SimpleNamespace(total=10**9)
for job, *_ in getattr(jobs, sys.argv[1]):
    try:
        print(job())
    except ValueError as error:
        print(error)
"""
COMPILING = """
import occam_pymc as oc
from tests.truth.hierarchies import correlated_effects

model, exact, _ = correlated_effects(0.5, 1.0, centred=False)
result = oc.evidence(model, method="nuts", target_se=0.05, random_seed=1)
print(result.log_evidence - exact, result.se)
"""


def normal_model(observations=5, parameters=1, curve=1):
    with pm.Model() as model:
        mean = pm.Normal("means", shape=parameters).sum()
        pm.Deterministic("curve", mean * np.arange(curve))
        pm.Normal("y", mean, observed=np.linspace(-2, 2, observations))
    return model


def normal_evidence(store_all=False, **sizes):
    return oc.evidence(normal_model(**sizes), store_all=store_all, **QUIET)


def second_of_two(store_all=False, **sizes):
    models = {"small": normal_model(), "large": normal_model(**sizes)}
    return oc.compare(models, store_all=store_all, **QUIET)


def recovery(cells, **options):
    return oc.recover(rate_models(np.zeros(cells, int)), **options)


# Each job, and the size and the cure that it must be answered with.
LARGE_STUDIES = [
    (lambda: recovery(2, n_datasets=10**7), "20,000,000 data sets", "Lower n_datasets"),
    (lambda: recovery(1000, n_datasets=10**5), "200,000,000 values", "Lower n_datasets"),
    (
        lambda: recovery(2, n_datasets=50_000, keep_draws=True, **QUICK),
        "draws of 100,000 data sets",
        "Leave out keep_draws",
    ),
    (
        lambda: oc.recover(build, generators={"a": print}, n_datasets=10**9),
        "1,000,000,000 data sets",
        "Lower n_datasets",
    ),
    (
        lambda: oc.sensitivity(build, dict.fromkeys("abc", range(1000))),
        "1,000,000,000 grid points",
        "coarser grid",
    ),
    (lambda: oc.compare_groups(build, subjects(1_000_001), "subject"), "1,000,001 groups", "by="),
]
LARGE_MODELS = [
    (lambda: normal_evidence(parameters=10**9), "1,000,000,000 parameters", "integrate latent"),
    (lambda: second_of_two(parameters=5001), "'large' has 5,001 parameters", "integrate latent"),
    (lambda: normal_evidence(observations=5_000_001), "5,000,001 observed values", "Pool trials"),
    (
        lambda: normal_evidence(observations=10**6, store_all=True),
        "1,000,002 values to store for each draw, and 1,000 draws",
        "Leave out store_all",
    ),
    (
        lambda: second_of_two(curve=10**6, store_all=True),
        "'large' has 1,000,006 values to store for each draw, and 1,000 draws",
        "Leave out store_all",
    ),
    # This one would fit with few draws, so only the finished fit shows that it does not.
    (lambda: normal_evidence(curve=50_000, store_all=True), "50,006 values", "Leave out store_all"),
    (lambda: normal_evidence(curve=10**6).idata.attrs, "curve: above 16,777,216", "store_all=True"),
    (
        lambda: normal_evidence(observations=250_000).plot("predictions"),
        "250,000 observations",
        "part of the data",
    ),
]


@contextmanager
def started(script, *arguments, **environment):
    """A Python process that leads a group of its own, which does not outlive the test."""
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def output_of(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return output


# A terminal signals the workers too, and `kill` only the process that it names.
@pytest.mark.parametrize(
    ("name", "send"), [("groups", os.kill), ("recovery", os.killpg), ("grid", os.killpg)]
)
def test_ctrl_c_leaves_no_worker_and_a_checkpoint_that_resumes(name, send, tmp_path):
    path = tmp_path / "study.nc"
    with started(INTERRUPTED, name, path) as process:
        while not path.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        _, alive = psutil.wait_procs(workers, timeout=2)
        assert len(workers) >= 2
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    partial = oc.load(path)
    assert 0 < partial.n_pending < len(partial.index)
    assert list(tmp_path.iterdir()) == [path]
    assert_identical(STUDIES[name](**QUICK, checkpoint=path), STUDIES[name](**QUICK))


@pytest.mark.parametrize("name", ["LARGE_STUDIES", "LARGE_MODELS"])
def test_jobs_too_large_for_memory_are_answered_with_their_size_and_a_cure(name):
    with started(CAPPED, name) as process:
        messages = output_of(process).splitlines()
    for message, (_, size, cure) in zip(messages, globals()[name], strict=True):
        assert size in message
        assert cure in message


def test_two_processes_can_fill_one_compile_cache_at_once(tmp_path):
    cache = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    with started(COMPILING, **cache) as first, started(COMPILING, **cache) as second:
        outputs = [output_of(first), output_of(second)]
    assert any(tmp_path.rglob("*.nbi"))
    with started(COMPILING, **cache) as later:
        assert outputs == [output_of(later)] * 2
    error, se = map(float, outputs[0].split())
    assert abs(error) < 4 * se
