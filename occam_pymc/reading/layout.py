"""Where each variable sits in a flat point."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np
from pytensor.graph.basic import Variable

from occam_pymc.arrays import Array
from occam_pymc.reading.graph import ModelGraph
from occam_pymc.reading.protocol import Axes


class Layout:
    """Maps rows of points to one array per variable, with the batch last, and back.

    A discrete variable k is held as any real number in (k - 1/2, k + 1/2), which turns its
    sum into an integral of the same value.
    """

    def __init__(self, graph: ModelGraph, variables: Sequence[Variable]) -> None:
        self.variables = list(variables)
        self.inputs = [graph.values[rv] for rv in variables]
        self.shapes = dict(zip(variables, _shapes(graph, variables), strict=True))
        ends = list(accumulate(map(prod, self.shapes.values()), initial=0))
        self.columns = {
            rv: range(*span) for rv, span in zip(variables, pairwise(ends), strict=True)
        }
        self.dimension = ends[-1]
        self.discrete = tuple(self.columns_of([rv for rv in variables if is_discrete(rv)]))
        self._simplexes = [
            rv for rv in variables if getattr(graph.transforms[rv], "name", "") == "simplex"
        ]

    @cached_property
    def axes(self) -> Axes:
        shaped, simplexes = [], list[Array]()
        for rv, span in self.columns.items():
            columns = np.array(span, dtype=int).reshape(self.shapes[rv])
            if rv in self._simplexes:
                rows = columns.reshape(-1, columns.shape[-1])
                last = self.dimension + len(simplexes) + np.arange(len(rows))
                simplexes += list(rows)
                columns = np.c_[rows, last].reshape(*columns.shape[:-1], -1)
            shaped.append(columns)
        return Axes([columns for columns in shaped if columns.size], simplexes)

    def columns_of(self, variables: Sequence[Variable]) -> list[int]:
        return [column for rv in variables for column in self.columns[rv]]

    def split(self, points: Array) -> list[Array]:
        rows = np.ascontiguousarray(points.T)
        arrays = []
        for rv, columns in self.columns.items():
            array = rows[columns.start : columns.stop].reshape(*self.shapes[rv], len(points))
            arrays.append(_nearest_integer(array) if is_discrete(rv) else array)
        return arrays

    def join(self, arrays: Sequence[Array], rng: np.random.Generator) -> Array:
        points = np.concatenate([a.reshape(-1, a.shape[-1]) for a in arrays], dtype=float).T
        cells = list(self.discrete)
        points[:, cells] += rng.uniform(-0.5, 0.5, (len(points), len(cells)))
        return points


def is_discrete(rv: Variable) -> bool:
    return not rv.type.dtype.startswith("float")


def _nearest_integer(array: Array) -> Array:
    return np.rint(np.nan_to_num(array).clip(-(2.0**53), 2.0**53)).astype("int64")


def _shapes(graph: ModelGraph, variables: Sequence[Variable]) -> list[tuple[int, ...]]:
    shapes = {rv: graph.values[rv].type.shape for rv in variables}
    unknown = [rv for rv, shape in shapes.items() if None in shape]
    lengths = graph.evaluate([graph.unconstrained(rv, rv, rv).shape for rv in unknown])
    shapes.update((rv, tuple(length.tolist())) for rv, length in zip(unknown, lengths, strict=True))
    return list(shapes.values())
