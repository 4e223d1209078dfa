"""Run the tasks of a study on joblib: here, on worker processes or on a Dask cluster."""

import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from occam_pymc.evidences.fitting import one_thread

SECONDS_WORTH_WORKERS = 6  # A worker takes about two seconds to import PyMC and compile.
TRIAL_SECONDS = 1.5

# PyTensor's settings and the compile cache belong to the process, and Dask workers have threads.
_one_at_a_time = threading.RLock()


class Runner[Job]:
    """Each process gets `job` once, and keeps what it compiles from one task to the next.

    With `cores=None`, work starts in this process, and stays here if it will soon be done.
    """

    def __init__(self, job: Job, cores: int | None, n_units: int) -> None:
        backend, chosen = get_active_backend()
        # The multiprocessing backend cannot return answers as they come, so loky stands in for it.
        is_processes = isinstance(backend, LokyBackend | MultiprocessingBackend)
        self.job, self._is_local = job, is_processes or cores == 1
        n_jobs = 1 if cores == 1 else effective_n_jobs(cores or chosen or -1)
        # Chosen once, because joblib replaces its workers when their number changes.
        self.n_jobs = max(1, min(n_jobs, n_units)) if self._is_local else n_jobs
        self._wants_workers = bool(cores or chosen)
        self._started = time.monotonic()

    def map[Task, Answer](
        self, work: Callable[[Job, Task], Answer], tasks: Sequence[Task], batch_size: int = 1
    ) -> Generator[Answer]:
        """Yield the answers as they come, in any order. Closing the generator stops the workers."""
        ends = [time.monotonic()]
        self._wants_workers |= ends[0] - self._started > SECONDS_WORTH_WORKERS
        for done, task in enumerate(tasks):
            n_left = len(tasks) - done
            self._wants_workers |= _is_long(ends, n_left)
            if not self._is_local or (self._wants_workers and min(self.n_jobs, n_left) > 1):
                yield from self._on_workers(work, tasks[done:], batch_size)
                return
            with _one_at_a_time, one_thread():
                answer = work(self.job, task)
            yield answer
            ends.append(time.monotonic())

    def _on_workers(
        self, work: Callable[[Job, Any], Any], tasks: Sequence[Any], batch_size: int
    ) -> Generator[Any]:
        # Tasks differ a hundredfold in length, so joblib's growing batches would end unevenly.
        parallel = Parallel(
            self.n_jobs,
            backend="loky" if self._is_local else None,
            return_as="generator_unordered",
            batch_size=batch_size,
            max_nbytes=None,
        )
        packed = self._packed
        answers = parallel(delayed(_unpack_and_run)(work, packed, task) for task in tasks)
        try:
            for answer in answers:  # noqa: UP028 (`yield from` would close it before the filter)
                yield answer
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib reports what it cancels.
                answers.close()

    @cached_property
    def _packed(self) -> bytes:
        try:
            return cloudpickle.dumps(self.job)
        except Exception as error:
            raise TypeError(
                "The models or functions of this study cannot be sent to other processes "
                f"({error}). Keep open files, locks and connections out of them, or pass cores=1."
            ) from error


def _is_long(ends: list[float], n_left: int) -> bool:
    """The first task also compiles, so it sets the pace only if it is long in itself."""
    n_done = len(ends) - 1
    if ends[-1] - ends[0] < (TRIAL_SECONDS if n_done > 1 else SECONDS_WORTH_WORKERS):
        return False
    pace = (ends[-1] - ends[1]) / (n_done - 1) if n_done > 1 else ends[1] - ends[0]
    return n_left * pace > SECONDS_WORTH_WORKERS


_unpacked = lru_cache(maxsize=1)(cloudpickle.loads)


def _unpack_and_run(work: Callable[[Any, Any], Any], packed: bytes, task: Any) -> Any:
    with _one_at_a_time, one_thread():
        return work(_unpacked(packed), task)
