"""Run the tasks of a study on joblib: here, on worker processes or on a Dask cluster."""

import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend

from occam_pymc.fitting import one_thread

SECONDS_WORTH_WORKERS = 8  # Each worker takes some seconds to import PyMC.
TRIAL_SECONDS = 1.5

# PyTensor's settings and the compile cache belong to the process, and Dask workers have threads.
_one_at_a_time = threading.RLock()


def check_cores(cores: int | None) -> None:
    is_count = isinstance(cores, Integral) and not isinstance(cores, bool) and cores > 0
    if cores is not None and not is_count:
        raise ValueError(f"cores is {cores!r}. Pass a number from 1 up, or None for all cores.")


def run[Task, Answer](
    work: Callable[[Task], Answer], tasks: Sequence[Task], cores: int | None
) -> Generator[Answer]:
    """Yield the answers as they come, in any order. Closing the generator stops the workers.

    With `cores=None`, work starts in this process, and stays here if it will soon be done.
    """
    backend, chosen = get_active_backend()
    n_jobs = effective_n_jobs(cores or chosen or -1)
    is_local = isinstance(backend, LokyBackend)
    ends: list[float] = []
    done = 0
    while is_local and done < len(tasks):
        is_alone = n_jobs == 1 or done == len(tasks) - 1
        if not is_alone and (cores or chosen or _is_long(ends, len(tasks) - done)):
            break
        ends = ends or [time.monotonic()]
        yield _alone(work, tasks[done])
        ends.append(time.monotonic())
        done += 1
    if done < len(tasks):
        n_jobs = min(n_jobs, len(tasks) - done) if is_local else n_jobs
        yield from _on_workers(work, tasks[done:], n_jobs)


def _is_long(ends: list[float], n_left: int) -> bool:
    """The first task also compiles, so it sets the pace only if it is long in itself."""
    trial = TRIAL_SECONDS if len(ends) > 2 else SECONDS_WORTH_WORKERS
    if not ends or ends[-1] - ends[0] < trial:
        return False
    timed = ends[len(ends) > 2 :]
    return n_left * (timed[-1] - timed[0]) / (len(timed) - 1) > SECONDS_WORTH_WORKERS


def _on_workers(work: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int) -> Generator[Any]:
    try:
        packed = cloudpickle.dumps(work)
    except Exception as error:
        raise TypeError(
            f"The models or functions of this study cannot be sent to other processes ({error}). "
            "Keep open files, locks and connections out of them, or pass cores=1."
        ) from error
    parallel = Parallel(n_jobs, return_as="generator_unordered", max_nbytes=None)
    answers = parallel(delayed(_unpack_and_run)(packed, task) for task in tasks)
    try:
        for answer in answers:  # noqa: UP028 (`yield from` would close it before the filter is set)
            yield answer
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib reports what it cancels.
            answers.close()


def _alone[Task, Answer](work: Callable[[Task], Answer], task: Task) -> Answer:
    with _one_at_a_time, one_thread():
        return work(task)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    """A worker keeps the study, and so its compiled models, from one task to the next."""
    return cloudpickle.loads(packed)


def _unpack_and_run(packed: bytes, task: Any) -> Any:
    return _alone(lambda task: _unpacked(packed)(task), task)
