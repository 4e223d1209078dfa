"""Checks on the settings of priors."""

from numbers import Real
from typing import Any

import numpy as np


def positive(value: Any, name: str, or_zero: bool = False) -> np.float64:
    """Return a checked setting as a NumPy float.

    PyTensor gives Python numbers the smallest type that holds them, so the structure of a
    graph, and with it the compiled function, would change with the setting.
    """
    if isinstance(value, Real) and 0 <= float(value) < np.inf and (value != 0 or or_zero):
        return np.float64(value)
    wanted = "from 0 up" if or_zero else "above 0"
    raise ValueError(f"{name}= is {value!r}. Give a finite number {wanted}.")
