"""How perceived magnitude grows with physical intensity: Stevens's and Fechner's laws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from occam_models.arguments import positive
from occam_models.points import Measurements, read_measurements

MAX_EXPONENT = 4.0
LOG_OFFSET_SD = 2.0


def stevens(
    x: ArrayLike,
    y: ArrayLike,
    *,
    scale: float | None = None,
    sigma: float | None = None,
    max_exponent: float = MAX_EXPONENT,
) -> pm.Model:
    """Stevens's power law, ``k x^exponent``, with normal noise.

    The ``height`` of the curve at the largest x is HalfNormal(scale), which gives ``k``.

    Parameters
    ----------
    x : array_like
        Physical intensities, from 0 up, on a ratio scale (not in decibels).
    y : array_like
        Judged magnitudes.
    scale, sigma : float, optional
        The rough size of a large response, and the noise if it is known: see `polynomial`.
    max_exponent : float, default 4
        ``exponent`` is uniform from 0 to this.

    Examples
    --------
    >>> from occam_models import stevens
    >>> model = stevens([1, 4, 9, 16], [1.1, 1.9, 3.2, 3.9], scale=5)
    """
    return _stevens(_read(x, y, scale, sigma), positive(max_exponent, "max_exponent"))


def fechner(
    x: ArrayLike,
    y: ArrayLike,
    *,
    scale: float | None = None,
    sigma: float | None = None,
    log_offset_sd: float = LOG_OFFSET_SD,
) -> pm.Model:
    """Fechner's logarithmic law, ``k ln(x + offset)``, with normal noise.

    ``k`` is HalfNormal(scale / ln(1 + largest x)) and ``offset`` is LogNormal(0, log_offset_sd).
    The law depends on the unit of x, which should be near the threshold. The other arguments
    are those of `stevens`.

    Examples
    --------
    >>> from occam_models import fechner
    >>> model = fechner([1, 4, 9, 16], [1.1, 1.9, 3.2, 3.9], scale=5)
    """
    return _fechner(_read(x, y, scale, sigma), positive(log_offset_sd, "log_offset_sd"))


def psychophysical_models(
    x: ArrayLike, y: ArrayLike, *, scale: float | None = None, sigma: float | None = None
) -> dict[str, pm.Model]:
    """Return `stevens` and `fechner` by name.

    Examples
    --------
    >>> from occam_models import psychophysical_models
    >>> list(psychophysical_models([1, 4, 9, 16], [1.1, 1.9, 3.2, 3.9]))
    ['Stevens', 'Fechner']
    """
    data = _read(x, y, scale, sigma)
    return {"Stevens": _stevens(data, MAX_EXPONENT), "Fechner": _fechner(data, LOG_OFFSET_SD)}


def _stevens(data: Measurements, max_exponent: float) -> pm.Model:
    largest = data.x.max()
    with data.model() as model:
        height = pm.HalfNormal("height", data.scale)
        exponent = pm.Uniform("exponent", 0, max_exponent)
        pm.Deterministic("k", height / largest**exponent)
        data.observe(height * (data.x / largest) ** exponent)
    return model


def _fechner(data: Measurements, log_offset_sd: float) -> pm.Model:
    with data.model() as model:
        k = pm.HalfNormal("k", data.scale / np.log1p(data.x.max()))
        offset = pm.LogNormal("offset", 0, log_offset_sd)
        data.observe(k * pt.log(data.x + offset))
    return model


def _read(x: ArrayLike, y: ArrayLike, scale: float | None, sigma: float | None) -> Measurements:
    data = read_measurements(x, y, scale, sigma)
    if data.x.min() < 0 or data.x.max() == 0:
        raise ValueError(
            f"x runs from {data.x.min():g} to {data.x.max():g}, but intensities start at 0 and "
            "some must be above it. Convert decibels or logs to a ratio scale."
        )
    return data
