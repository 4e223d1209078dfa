"""How recall falls with time: power and exponential forgetting (Myung, 2003)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from occam_models.arguments import positive
from occam_models.points import Counts, read_count_points

UPPER = 1.5
# Both curves can rise above 1. Just below it, an error is still possible.
CEILING = 1 - 1e-5


def exponential_retention(
    intervals: ArrayLike,
    counts: ArrayLike,
    trials: ArrayLike,
    *,
    max_a: float = UPPER,
    max_b: float = UPPER,
) -> pm.Model:
    """Binomial recall with ``p = a exp(-b t)``, capped just below 1.

    Parameters
    ----------
    intervals : array_like
        The time t before each test. The default prior on ``b`` suits values from 1 to a few
        dozen; choose the unit, or `max_b`, accordingly.
    counts : array_like
        The correct responses at each interval.
    trials : int or array_like
        The trials behind each count.
    max_a, max_b : float, default 1.5
        ``a`` and ``b`` are uniform from 0 to these.

    Examples
    --------
    >>> from occam_models import exponential_retention
    >>> model = exponential_retention([1, 3, 6, 9], [94, 77, 40, 26], trials=100)
    """
    return _exponential(read_count_points(intervals, counts, trials), max_a, max_b)


def power_retention(
    intervals: ArrayLike,
    counts: ArrayLike,
    trials: ArrayLike,
    *,
    max_a: float = UPPER,
    max_b: float = UPPER,
) -> pm.Model:
    """Binomial recall with ``p = a t^(-b)``. The rest is as in `exponential_retention`.

    Examples
    --------
    >>> from occam_models import power_retention
    >>> model = power_retention([1, 3, 6, 9], [94, 77, 40, 26], trials=100)
    """
    return _power(read_count_points(intervals, counts, trials), max_a, max_b)


def retention_models(
    intervals: ArrayLike,
    counts: ArrayLike,
    trials: ArrayLike,
    *,
    max_a: float = UPPER,
    max_b: float = UPPER,
) -> dict[str, pm.Model]:
    """Return `exponential_retention` and `power_retention` by name.

    Examples
    --------
    >>> from occam_models import retention_models
    >>> list(retention_models([1, 3, 6, 9], [94, 77, 40, 26], trials=100))
    ['exponential', 'power']
    """
    data = read_count_points(intervals, counts, trials)
    return {"exponential": _exponential(data, max_a, max_b), "power": _power(data, max_a, max_b)}


def _exponential(data: Counts, max_a: float, max_b: float) -> pm.Model:
    if data.x.min() < 0:
        raise ValueError(f"An interval is {data.x.min():g}. Count time from the end of study.")
    return _decay(data, data.x, max_a, max_b)


def _power(data: Counts, max_a: float, max_b: float) -> pm.Model:
    if data.x.min() <= 0:
        raise ValueError(
            f"An interval is {data.x.min():g}, but a power of time needs values above 0. Add "
            "the shortest possible delay to every interval."
        )
    return _decay(data, np.log(data.x), max_a, max_b)


def _decay(data: Counts, time: ArrayLike, max_a: float, max_b: float) -> pm.Model:
    """Exponential decay in `time`. A power law is exponential decay in log time."""
    with data.model() as model:
        a = pm.Uniform("a", 0, positive(max_a, "max_a"))
        b = pm.Uniform("b", 0, positive(max_b, "max_b"))
        data.observe(pt.minimum(a * pt.exp(-b * time), CEILING))
    return model
