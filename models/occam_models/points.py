"""Responses at values of one continuous variable: the data that curves are fitted to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike, NDArray
from pytensor.tensor import TensorVariable

from occam_models.arguments import positive
from occam_models.columns import check_same_index, read_numbers, refuse
from occam_models.likelihood import observe_counts
from occam_models.responses import NO_RESPONSES, find_answered, read_outcomes, report_missed

DIM = "observation"


@dataclass(frozen=True, eq=False)
class Points:
    """The observations that have a response, and their positions in the user's data."""

    x: NDArray[np.float64]
    positions: NDArray[np.intp]

    def model(self, **coords: ArrayLike) -> pm.Model:
        """Return an empty model with a dim for the observations."""
        return pm.Model(coords={DIM: self.positions, **coords}, model=None)

    @property
    def unit_x(self) -> NDArray[np.float64]:
        """x mapped onto [0, 1], so that priors do not depend on its units."""
        if np.ptp(self.x) == 0:
            raise ValueError(f"x is always {self.x[0]:g}. A curve needs at least two values.")
        return (self.x - self.x.min()) / np.ptp(self.x)


@dataclass(frozen=True, eq=False)
class Counts(Points):
    """Binomial counts."""

    counts: NDArray[np.int64]
    trials: NDArray[np.int64]

    def observe(self, probability: TensorVariable) -> None:
        """Add ``p`` and ``y`` to the open model."""
        observe_counts(probability, self.counts, self.trials, (DIM,))


@dataclass(frozen=True, eq=False)
class Measurements(Points):
    """Continuous responses, their rough size, and their noise if that is known."""

    y: NDArray[np.float64]
    scale: np.float64
    sigma: np.float64 | None

    def observe(self, mean: TensorVariable) -> None:
        """Add ``mu``, the noise and ``y`` to the open model."""
        mu = pm.Deterministic("mu", mean, dims=DIM)
        sigma = pm.HalfNormal("sigma", self.scale / 2) if self.sigma is None else self.sigma
        pm.Normal("y", mu, sigma, observed=self.y, dims=DIM)


def read_count_points(x: ArrayLike, counts: ArrayLike, trials: ArrayLike) -> Counts:
    """Check counts at values of x, and leave out the missing ones."""
    if np.ndim(trials) == 0:
        trials = np.full(np.shape(counts), trials)
    where, chosen, total = _columns(x=x, counts=counts, trials=trials)
    outcomes = read_outcomes([chosen], total)
    values, kept = _kept(where, find_answered(outcomes))
    whole = outcomes[kept].astype(np.int64)
    return Counts(values, kept, whole[:, 0], whole.sum(axis=1))


def read_measurements(
    x: ArrayLike, y: ArrayLike, scale: float | None, sigma: float | None
) -> Measurements:
    """Check measurements at values of x, and leave out the missing ones."""
    where, measured = _columns(x=x, y=y)
    responses = read_numbers(measured)
    if np.isnan(responses).all():
        raise ValueError(NO_RESPONSES)
    values, kept = _kept(where, ~np.isnan(responses))
    if scale is None and not responses[kept].any():
        raise ValueError("y is always 0, which gives the priors no width. Pass scale=.")
    size = np.abs(responses[kept]).max() if scale is None else positive(scale, "scale")
    noise = None if sigma is None else positive(sigma, "sigma")
    return Measurements(values, kept, responses[kept], size, noise)


def _columns(**given: ArrayLike) -> list[pd.Series]:
    shapes = {name: np.shape(values) for name, values in given.items()}
    if len(set(shapes.values())) > 1 or len(shapes["x"]) != 1:
        raise ValueError(f"The shapes are {shapes}. Give each one value for each observation.")
    check_same_index(given)
    return [pd.Series(values, name=name) for name, values in given.items()]


def _kept(x: pd.Series, answered: NDArray[np.bool_]) -> tuple[NDArray, NDArray[np.intp]]:
    """Return x at the observations that have a response, and their positions."""
    values = read_numbers(x)
    refuse(np.isnan(values) & answered, x, "where there is a response. Fill it in, or drop both.")
    report_missed(~answered & ~np.isnan(values), "observations")
    return values[answered], np.flatnonzero(answered)
