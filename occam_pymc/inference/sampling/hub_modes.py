"""A search for modes in a model of any size: among its hubs, given a posterior draw of the rest."""

from typing import NamedTuple

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.inference.meter import Meter

CLIMBERS, STEPS = 48, 150
MARGIN = 0.25  # Of the draws' range, on each side. Beyond it lies another mode, not a tail.


class Mode(NamedTuple):
    """`draws` differ from posterior draws in `columns`. `odds` is its mass over the known one's."""

    draws: Array
    columns: Array
    odds: float

    def is_among(self, points: Array) -> bool:
        return not is_outside(np.median(self.draws, axis=0), points)[self.columns].any()


def is_outside(rows: Array, points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    return np.abs(rows - (low + high) / 2) > (0.5 + MARGIN) * (high - low)


def search_hubs(meter: Meter, points: Array, rng: np.random.Generator) -> list[Mode]:
    """The highest mode that these posterior draws miss, if there is one."""
    is_hub = np.isin(np.arange(points.shape[1]), meter.target.hubs)
    # The first climber starts at home, and shows what the known mode is worth.
    home, starts = rng.choice(points), meter.target.draw_prior(CLIMBERS, rng)
    starts = np.where(is_hub & (np.abs(starts) < 1e100), starts, home)
    starts[0] = home
    tops, heights = _climb(meter, starts, rng)
    if not (strays := is_outside(tops, points).any(axis=1) & np.isfinite(heights)).any():
        return []
    masses = []
    for centre, is_away in ((tops[0], False), (tops[strays][heights[strays].argmax()], True)):
        widths = _widths(meter, centre, is_hub * points.std(axis=0))
        normals = rng.standard_normal((3 * CLIMBERS, len(centre)))
        draws = centre + 1.3 * widths * normals
        surprise = (normals**2 / 2 + np.log(widths))[:, is_hub].sum(axis=1)
        is_there = is_outside(draws, points).any(axis=1) == is_away
        masses.append(log_mean_exp(meter.weigh(draws, np.where(is_there, -surprise, np.inf))[1]))
    return [Mode(draws, is_hub, float(np.nan_to_num(np.exp(masses[1] - masses[0]))))]


def _climb(meter: Meter, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Random steps uphill, of a length that keeps a fifth of them (Rechenberg, 1973)."""
    scale = np.ptp(np.percentile(points, [30, 70], axis=0), axis=0)
    heights, reach = meter.evaluate(points).log_density(), np.full(len(points), 0.2)
    for _ in range(STEPS):
        tried = points + reach[:, None] * scale * rng.standard_normal(points.shape)
        is_higher = (new := meter.evaluate(tried).log_density()) > heights
        points, heights = np.where(is_higher[:, None], tried, points), np.maximum(new, heights)
        reach = np.minimum(reach * np.where(is_higher, 1.5, 1.5**-0.25), 0.5)
    return points, heights


def _widths(meter: Meter, centre: Array, guess: Array) -> Array:
    """Each coordinate's standard deviation given the others, from the curvature at `centre`."""
    widths, columns = guess.copy(), np.flatnonzero(guess)
    for _ in range(3):
        steps = widths * (columns[:, None] == np.arange(len(guess)))
        heights = meter.evaluate(centre + np.r_[steps, -steps, 0 * steps]).log_density()
        up, down, top = np.split(heights, 3)
        widths[columns] *= np.nan_to_num(2 * top - up - down, nan=1.0).clip(0.1, 100) ** -0.5
    return widths
