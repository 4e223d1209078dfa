import os
import threading

import joblib
import pytest
from threadpoolctl import threadpool_info

import occam_pymc as oc
from occam_pymc.studies.runner import Runner
from tests.studies.rates import QUICK, assert_identical, build, rate_models, subjects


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
    def where(job, task):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return os.getpid(), max(pools, default=1)

    processes, threads = zip(*Runner(None, 2, 4).map(where, range(4)), strict=True)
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
        assert list(Runner(None, 1, 1).map(lambda *_: os.getpid(), [0])) == [os.getpid()]
        assert os.getpid() not in set(Runner(None, None, 2).map(lambda *_: os.getpid(), range(2)))
    for pair in zip(on_one_core, results, strict=True):
        assert_identical(*pair)


def test_what_cannot_be_sent_to_a_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cores=1"):
        list(Runner(lock, 2, 2).map(lambda job, task: task, range(2)))


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading", "sequential"])
def test_one_core_means_this_thread_under_any_backend(backend):
    def where(job, task):
        return os.getpid(), threading.get_ident()

    with joblib.parallel_config(backend, n_jobs=2):
        assert set(Runner(None, 1, 4).map(where, range(4))) == {where(None, None)}


def test_the_multiprocessing_backend_gives_the_same_results(on_one_core):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert_identical(on_one_core[0], studies(None)[0])
