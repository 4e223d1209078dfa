"""Curves that differ in their number of parameters, or only in a parameter's range.

They follow Figures 1 and 3 of Myung & Pitt (1997).
"""

from numbers import Integral

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from occam_models.arguments import positive
from occam_models.points import Counts, Measurements, read_count_points, read_measurements

RATE_SD = 3.0
MAX_CYCLES = 5.0
BOUND = 5.0


def polynomial(
    x: ArrayLike,
    y: ArrayLike,
    degree: int,
    *,
    scale: float | None = None,
    sigma: float | None = None,
) -> pm.Model:
    """A polynomial with normal noise.

    The ``coefficients`` are Normal(0, scale). They weigh Legendre polynomials over the range of
    x, which, unlike powers, stay nearly uncorrelated at any degree.

    Parameters
    ----------
    x, y : array_like
        One value for each observation. Those with a missing y are left out.
    degree : int
        The highest power of x.
    scale : float, optional
        The rough size of a large response, which sets the width of the priors. The default is
        the largest ``|y|``; give a number for a prior that owes nothing to the responses.
    sigma : float, optional
        The SD of the noise, if it is known. Otherwise it is HalfNormal(scale / 2).

    Examples
    --------
    >>> from occam_models import polynomial
    >>> model = polynomial([1, 2, 3, 4], [1.2, 3.9, 9.1, 15.8], degree=2, scale=20)
    """
    if not isinstance(degree, Integral) or degree < 0:
        raise ValueError(f"degree= is {degree!r}. Give a whole number from 0 up.")
    return _polynomial(read_measurements(x, y, scale, sigma), degree)


def linear(
    x: ArrayLike, y: ArrayLike, *, scale: float | None = None, sigma: float | None = None
) -> pm.Model:
    """A straight line: the `polynomial` of degree 1.

    Examples
    --------
    >>> from occam_models import linear
    >>> model = linear([1, 2, 3, 4], [1.2, 3.9, 9.1, 15.8])
    """
    return polynomial(x, y, 1, scale=scale, sigma=sigma)


def exponential(
    x: ArrayLike, y: ArrayLike, *, scale: float | None = None, sigma: float | None = None
) -> pm.Model:
    """The curve ``a + b exp(rate u)``, where u is x mapped onto [0, 1].

    Its parameters are the heights ``first`` and ``last`` at the two ends, each Normal(0, scale),
    and ``rate`` ~ Normal(0, 3). The arguments are those of `polynomial`.

    Examples
    --------
    >>> from occam_models import exponential
    >>> model = exponential([1, 2, 3, 4], [1.2, 3.9, 9.1, 15.8])
    """
    return _exponential(read_measurements(x, y, scale, sigma))


def cyclic(
    x: ArrayLike,
    y: ArrayLike,
    *,
    scale: float | None = None,
    sigma: float | None = None,
    max_cycles: float = MAX_CYCLES,
) -> pm.Model:
    """The `exponential` curve plus a damped wave, which has four parameters.

    The wave is ``exp(-damping u) (sine sin(2π cycles u) + cosine cos(2π cycles u))``. Its two
    weights are Normal(0, scale / 4), ``cycles`` is Uniform(0, max_cycles) and ``damping`` is
    HalfNormal(3). The other arguments are those of `polynomial`.

    Examples
    --------
    >>> from occam_models import cyclic
    >>> model = cyclic([1, 2, 3, 4], [1.2, 3.9, 9.1, 15.8], max_cycles=2)
    """
    return _cyclic(read_measurements(x, y, scale, sigma), positive(max_cycles, "max_cycles"))


def curve_models(
    x: ArrayLike, y: ArrayLike, *, scale: float | None = None, sigma: float | None = None
) -> dict[str, pm.Model]:
    """Return the `linear`, `exponential` and `cyclic` curves by name.

    Examples
    --------
    >>> from occam_models import curve_models
    >>> list(curve_models([1, 2, 3, 4], [1.2, 3.9, 9.1, 15.8]))
    ['linear', 'exponential', 'cyclic']
    """
    data = read_measurements(x, y, scale, sigma)
    return {
        "linear": _polynomial(data, 1),
        "exponential": _exponential(data),
        "cyclic": _cyclic(data, MAX_CYCLES),
    }


def logistic(
    x: ArrayLike,
    counts: ArrayLike,
    trials: ArrayLike,
    *,
    bound: float = BOUND,
    increasing: bool = False,
) -> pm.Model:
    """Binomial counts with ``p = 1 / (1 + exp(-theta x))``.

    Parameters
    ----------
    x, counts : array_like
        One value for each observation.
    trials : int or array_like
        The trials behind each count.
    bound : float, default 5
        ``theta`` is uniform from ``-bound`` to ``bound``.
    increasing : bool, default False
        Keep only the positive half of that range.

    Examples
    --------
    >>> from occam_models import logistic
    >>> model = logistic([-1, 0, 1], [4, 11, 15], trials=20, increasing=True)
    """
    return _logistic(read_count_points(x, counts, trials), bound, increasing)


def logistic_pair(
    x: ArrayLike, counts: ArrayLike, trials: ArrayLike, *, bound: float = BOUND
) -> dict[str, pm.Model]:
    """Return two `logistic` models that differ only in the range of ``theta``.

    Examples
    --------
    >>> from occam_models import logistic_pair
    >>> list(logistic_pair([-1, 0, 1], [4, 11, 15], trials=20))
    ['full range', 'half range']
    """
    data = read_count_points(x, counts, trials)
    return {
        "full range": _logistic(data, bound, increasing=False),
        "half range": _logistic(data, bound, increasing=True),
    }


def _polynomial(data: Measurements, degree: int) -> pm.Model:
    basis = legvander(2 * data.unit_x - 1, degree)
    with data.model(degree=range(degree + 1)) as model:
        coefficients = pm.Normal("coefficients", 0, data.scale, dims="degree", shape=degree + 1)
        data.observe(coefficients @ basis.T)
    return model


def _exponential(data: Measurements) -> pm.Model:
    with data.model() as model:
        data.observe(_exponential_trend(data))
    return model


def _cyclic(data: Measurements, max_cycles: float) -> pm.Model:
    with data.model() as model:
        trend = _exponential_trend(data)
        # Two weights stand for amplitude and phase, whose posterior would wrap around.
        sine, cosine = (pm.Normal(name, 0, data.scale / 4) for name in ("sine", "cosine"))
        angle = 2 * np.pi * data.unit_x * pm.Uniform("cycles", 0, max_cycles)
        envelope = pt.exp(-pm.HalfNormal("damping", RATE_SD) * data.unit_x)
        data.observe(trend + envelope * (sine * pt.sin(angle) + cosine * pt.cos(angle)))
    return model


def _exponential_trend(data: Measurements) -> TensorVariable:
    # Data pin down the two ends, whereas a and b run off to infinity as the curve straightens.
    first, last = (pm.Normal(name, 0, data.scale) for name in ("first", "last"))
    rate = pm.Normal("rate", 0, RATE_SD)
    # A straight line is the limit at rate 0, where the formula gives 0 / 0.
    rate = pt.where(abs(rate) < 1e-8, rate + 2e-8, rate)
    return first + (last - first) * pt.expm1(rate * data.unit_x) / pt.expm1(rate)


def _logistic(data: Counts, bound: float, increasing: bool) -> pm.Model:
    upper = positive(bound, "bound")
    with data.model() as model:
        theta = pm.Uniform("theta", np.float64(0) if increasing else -upper, upper)
        data.observe(pt.sigmoid(theta * data.x))
    return model
