import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import pytest
from threadpoolctl import threadpool_info

import occam_pymc as oc
from occam_pymc.studies.runner import run
from tests.studies.rates import QUICK, assert_identical, build, rate_models, subjects

ENDLESS_STUDY = """
import sys
import occam_pymc as oc
from tests.studies.rates import rate_models, subjects

def build(rows):  # Defined in __main__, as in a notebook.
    return rate_models(rows["hits"], rows["trials"].to_numpy())

oc.compare_groups(build, subjects(5000), "subject", cores=2, checkpoint=sys.argv[1])
"""


def studies(cores):
    options = {**QUICK, "cores": cores}
    return [
        oc.compare_groups(lambda rows: build(rows), subjects(4), "subject", **options),
        oc.recover(rate_models([0, 0]), n_datasets=10, **options),
        oc.sensitivity(lambda shape: rate_models([3, 9], 20, shape), {"shape": [1, 2]}, **options),
    ]


@pytest.fixture(scope="module")
def on_one_core():
    return studies(1)


def test_two_cores_give_the_same_results(on_one_core):
    for pair in zip(on_one_core, studies(2), strict=True):
        assert_identical(*pair)


def test_workers_are_other_processes_with_one_blas_thread():
    def where(task):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return os.getpid(), max(pools, default=1)

    processes, threads = zip(*run(where, range(4), 2), strict=True)
    assert os.getpid() not in processes
    assert set(threads) == {1}


def test_a_dask_cluster_gives_the_same_results(on_one_core):
    distributed = pytest.importorskip("distributed")
    address = {"host": "127.0.0.1", "dashboard_address": None}
    address["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **address) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        results = studies(None)
        assert os.getpid() not in set(run(lambda task: os.getpid(), range(2), None))
    for pair in zip(on_one_core, results, strict=True):
        assert_identical(*pair)


def test_what_cannot_be_sent_to_a_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cores=1"):
        list(run(lambda task: lock, range(2), 2))


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGINT for one process.")
def test_ctrl_c_leaves_a_whole_checkpoint_and_no_worker(tmp_path):
    psutil = pytest.importorskip("psutil")
    path = tmp_path / "study.nc"
    process = subprocess.Popen(
        [sys.executable, "-c", ENDLESS_STUDY, path],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while not path.exists():
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert b"KeyboardInterrupt" in errors
    assert len(workers) >= 2
    _, alive = psutil.wait_procs(workers, timeout=2)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert 0 < oc.load(path).n_pending < 5000
    assert list(tmp_path.iterdir()) == [path]
