"""Studies in processes of their own: interrupted, short of memory, or sharing a compile cache."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import occam_pymc as oc
from tests.studies.rates import QUICK, assert_identical, build, rate_models, subjects

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Signals and caps differ.")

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
import resource
import numpy as np, psutil
import occam_pymc as oc
from tests.studies.rates import QUICK, build, rate_models, subjects

cap = psutil.Process().memory_info().vms + 1_000_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
small, wide = rate_models([0, 0]), rate_models(np.zeros(1000, int))
tall = {"same": wide["same"]}
many = subjects(1_000_001)
for study in [
    lambda: oc.recover(small, n_datasets=10**7),
    lambda: oc.recover(build, generators={"a": print}, n_datasets=10**9),
    lambda: oc.recover(wide, n_datasets=10**5),
    lambda: oc.sensitivity(build, dict.fromkeys("abc", range(1000))),
    lambda: oc.compare_groups(build, many, "subject"),
    lambda: oc.recover(tall, n_datasets=30_000, keep_draws=True, **QUICK),
]:
    try:
        study()
    except ValueError as error:
        print(error)
"""
COMPILING = """
import occam_pymc as oc
from tests.studies.rates import rate_models

result = oc.evidence(rate_models([3, 9])["different"], method="nuts", random_seed=1)
print(result.log_evidence, result.se)
"""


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


def test_studies_too_large_for_memory_are_refused_with_their_size():
    with started(CAPPED) as process:
        messages = output_of(process).splitlines()
    expected = [
        ("20,000,000 data sets", "Lower n_datasets"),
        ("1,000,000,000 data sets", "Lower n_datasets"),
        ("200,000,000 values", "Lower n_datasets"),
        ("1,000,000,000 grid points", "coarser grid"),
        ("1,000,001 groups", "by="),
        ("draws of 30,000 data sets", "Leave out keep_draws"),
    ]
    for message, (size, cure) in zip(messages, expected, strict=True):
        assert size in message
        assert cure in message


def test_two_processes_can_fill_one_compile_cache_at_once(tmp_path):
    cache = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    with started(COMPILING, **cache) as first, started(COMPILING, **cache) as second:
        outputs = [output_of(first), output_of(second)]
    assert any(tmp_path.rglob("*.nbi"))
    with started(COMPILING, **cache) as later:
        assert outputs == [output_of(later)] * 2
    value, se = map(float, outputs[0].split())
    assert abs(value + 2 * np.log(21)) < 4 * se  # Each count is uniform on 0 to 20.
