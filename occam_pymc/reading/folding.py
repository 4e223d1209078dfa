"""Coordinates in which the edge of the prior's support is an ordinary point.

A sampler's coordinates put a bound or a tie at infinity, where an optimiser never arrives. Here
a distance from a bound is sinh²(w) and a share of an interval is sin²(w). Space folds back at
each edge, so an optimum on it is a smooth peak, and no step can leave the support.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from scipy.special import expit, log_ndtr, ndtri_exp, softmax

from occam_pymc.arrays import Array
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.transforms import parts_of

LEAST_SHARE, LEAST_DISTANCE = 1e-16, 1e-300


class Folding:
    """Maps rows of folded coordinates to a model's points and back."""

    def __init__(self, model: CompiledModel) -> None:
        self._blocks = list(_blocks(model))
        self._is_free = np.ones(model.layout.dimension, dtype=bool)
        self._is_free[list(model.layout.discrete)] = False
        # Whether a coordinate alone sets the size of a value, which the data's units then decide.
        self.has_units = self._is_free.copy()
        for kind, columns in self._blocks:
            self._is_free[columns] = False
            self.has_units[columns] = kind in ("distance", "share")

    def points(self, folded: Array) -> Array:
        points = folded.copy()
        for kind, columns in self._blocks:
            points[:, columns] = _unfolded(kind, folded[:, columns])
        return points

    def folded(self, points: Array) -> Array:
        folded = points.copy()
        for kind, columns in self._blocks:
            folded[:, columns] = _folded(kind, points[:, columns])
        return folded

    def rescaled(self, folded: Array, factors: Array) -> Array:
        """Copies of one row, with each value, distance from a bound, or odds times a factor."""
        point, factors = self.points(folded[None]), factors[:, None]
        moved = np.where(self._is_free, point * factors, point + np.log(factors))
        return np.where(self.has_units, self.folded(moved), folded)

    def nearest_edges(self, folded: Array) -> Array:
        """For one row, where each coordinate meets its nearest edge; NaN if it has none."""
        edges = np.full(len(folded), np.nan)
        for kind, columns in self._blocks:
            turns = np.rint(folded[columns] / (np.pi / 2))
            edges[columns] = 0.0 if kind == "distance" else turns * np.pi / 2
        return edges

    def periodic(self, dimension: int) -> Array:
        """Which coordinates run between two edges."""
        flags = np.zeros(dimension, dtype=bool)
        for kind, columns in self._blocks:
            flags[columns] = kind != "distance"
        return flags


def _blocks(model: CompiledModel) -> Iterator[tuple[str, Array]]:
    for rv, span in model.layout.columns.items():
        columns = np.array(span, dtype=int).reshape(model.layout.shapes[rv])
        last: Any = [None, *parts_of(model.graph.transforms[rv])][-1]
        name = getattr(last, "name", None)
        if name in ("orderednormal", "simplex"):
            yield name, columns
        elif name == "ordered":
            yield "distance", columns if last.positive else columns[..., 1:]
        elif name in ("log", "log_exp_m1") or (name == "interval" and _is_one_sided(last, rv)):
            yield "distance", columns
        elif name in ("logodds", "interval"):
            yield "share", columns


def _is_one_sided(interval: Any, rv: Variable) -> bool:
    return hasattr(interval, "args_fn") and None in interval.args_fn(*rv.owner.inputs)


def _unfolded(kind: str, w: Array) -> Array:
    if kind == "distance":
        return np.log(np.sinh(w) ** 2 + LEAST_DISTANCE)
    share = np.clip(np.sin(w) ** 2, LEAST_SHARE, 1 - LEAST_SHARE)
    log_rest = np.log1p(-share)
    if kind == "share":
        return np.log(share) - log_rest
    if kind == "orderednormal":  # Each value takes a share of the room above its predecessor.
        return -ndtri_exp(np.maximum(log_rest * np.arange(w.shape[-1], 0, -1), -600))
    log_left = np.cumsum(log_rest, axis=-1)
    logs = np.log(share) + log_left - log_rest
    return logs - (logs.sum(axis=-1, keepdims=True) + log_left[..., -1:]) / (w.shape[-1] + 1)


def _folded(kind: str, z: Array) -> Array:
    if kind == "distance":
        return np.arcsinh(np.exp(z / 2))
    if kind == "share":
        share = expit(z)
    elif kind == "orderednormal":
        share = -np.expm1(log_ndtr(-z) / np.arange(z.shape[-1], 0, -1))
    else:
        parts = softmax(np.concatenate([z, -z.sum(axis=-1, keepdims=True)], axis=-1), axis=-1)
        share = (parts / np.cumsum(parts[..., ::-1], axis=-1)[..., ::-1])[..., :-1]
    return np.arcsin(np.sqrt(share))
