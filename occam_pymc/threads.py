"""Share the large arrays of a long run among the cores. NumPy releases the GIL for them.

The work is cut in the same way for any number of cores, so the result is the same too.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from time import monotonic

import numpy as np
from joblib import cpu_count

SECONDS_BEFORE_THREADS = 2

# The pool, its size and its start. Its own threads do not inherit it, so they never wait for it.
_team: ContextVar[tuple[ThreadPoolExecutor, int, float] | None] = ContextVar("team", default=None)


def check_cores(cores: int | None) -> None:
    is_count = isinstance(cores, Integral) and not isinstance(cores, bool) and cores > 0
    if cores is not None and not is_count:
        raise ValueError(f"cores is {cores!r}. Pass a number from 1 up, or None for all cores.")


@contextmanager
def using_cores(cores: int | None) -> Iterator[None]:
    check_cores(cores)
    count = int(cores or cpu_count())
    pool = ThreadPoolExecutor(count, initializer=np.seterr, initargs=("ignore",))
    with pool, _team.set((pool, count, monotonic()) if count > 1 else None):
        yield


def in_order[Task, Answer](
    work: Callable[[Task], Answer], tasks: Iterable[Task]
) -> Iterator[Answer]:
    """Like `map`, for work that draws no random numbers and changes nothing that tasks share."""
    if (team := _team.get()) is None or monotonic() - team[2] < SECONDS_BEFORE_THREADS:
        return map(work, tasks)
    return team[0].map(work, tasks, buffersize=2 * team[1])
