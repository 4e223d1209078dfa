"""Clocks, memory gauges and tables that the benchmarks share. Memory needs Linux."""

import argparse
import multiprocessing
import os
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import occam_pymc as oc

OURS = "occam_pymc"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def command_line(description, seeds=None):
    """A parser, with `--seeds` if given. From here on, all processes use one thread."""
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work, *arguments, **keywords):
    """The result of a call, and its CPU seconds, those of finished child processes included."""
    start = cpu_seconds()
    result = work(*arguments, **keywords)
    return result, cpu_seconds() - start


def timed_evidence(model, seed, **options):
    return timed(oc.evidence, model, random_seed=seed, progressbar=False, **options)


def megabytes(gauge="VmHWM"):
    """Peak memory, or with "VmRSS" the present one. (`ru_maxrss` inherits the parent's peak.)"""
    return int(re.search(rf"{gauge}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def in_new_process(work, *arguments):
    """Call `work` in a new interpreter whose compile caches are empty."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        spawn = multiprocessing.get_context("spawn")
        with patch.dict(os.environ, caches), ProcessPoolExecutor(1, spawn) as pool:
            return pool.submit(work, *arguments).result()


def efficiencies(runs):
    """Set each tool beside ours, from rows of (model, tool, error, seconds).

    Efficiency is 1 / (mean squared error x seconds). The ratios are above 1 where ours is better.
    Few seeds tend to understate a mean squared error, which flatters the tool that has fewest.
    """
    runs = pd.DataFrame(runs, columns=["model", "tool", "error", "seconds"])
    table = runs.groupby(["model", "tool"], sort=False).agg(
        runs=("error", "size"),
        rmse=("error", lambda errors: np.sqrt(np.mean(errors.to_numpy() ** 2))),
        seconds=("seconds", "mean"),
    )
    relative = table.div(table.xs(OURS, level="tool"), level="model")
    table["error ratio"], table["time ratio"] = relative["rmse"], relative["seconds"]
    table["efficiency ratio"] = relative["rmse"] ** 2 * relative["seconds"]
    return table


def show(title, table):
    def number(value):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

    print(f"\n{title}\n{table.to_string(float_format=number, na_rep='')}", flush=True)
