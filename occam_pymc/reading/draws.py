"""Independent draws to start from: the prior where it can be drawn, else a wide stand-in."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from pytensor.graph.basic import Variable
from scipy.special import gammaln

from occam_pymc.arrays import Array
from occam_pymc.batching import Stream
from occam_pymc.reading.graph import ModelGraph, generators_of
from occam_pymc.reading.layout import Layout, is_discrete
from occam_pymc.reading.priors import Prior, is_exchangeable

# The stand-in is sinh of a mixture of normals: mostly of order 1, and now and then 1e10.
WIDE_SHARES, WIDE_SCALES = np.array([0.8, 0.2]), np.array([1.5, 10.0])
TRIAL_DRAWS = 64


class Start:
    """Draws each variable from its prior given its parents, except those in `stand_ins`.

    A long vector under a Potential is drawn as it comes, rising or falling, a third each.
    """

    def __init__(
        self,
        graph: ModelGraph,
        layout: Layout,
        priors: Mapping[Variable, Prior],
        potentials: Sequence[Variable],
        replaces_overflows: bool = True,
    ) -> None:
        self._graph, self._layout, self._priors = graph, layout, priors
        self.stand_ins = [rv for rv in layout.variables if not priors[rv].drawable]
        self._sorted: list[Variable] = []
        self._compile()
        while replaces_overflows and (rv := self._first_to_overflow()) is not None:
            self.stand_ins.append(rv)
            self._compile()
        touched = {rv for potential in potentials for rv in graph.parents(potential)}
        self._sorted = [rv for rv in self._drawn if rv in touched and self._may_need_sorting(rv)]
        self.is_prior = not self.stand_ins and not self._sorted

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        layout = self._layout
        points = np.zeros((layout.dimension, count)).T
        scales = rng.choice(WIDE_SCALES, (count, len(self._wide)), p=WIDE_SHARES)
        points[:, self._wide] = wide = np.sinh(rng.normal(0, scales))
        if self._drawn:
            # A draw fails where its parents are invalid. The density is zero there in any case.
            arrays = dict(zip(layout.variables, layout.split(points), strict=True))
            inputs = [*arrays.values(), *[Stream.of(rng, count)] * self._n_generators]
            arrays.update(zip(self._drawn, self._function(inputs, count), strict=True))
            points = layout.join(list(arrays.values()), rng)
            points[:, self._wide] = wide
        for rv in self._sorted:
            vectors = self._vectors(points, rv)
            way = rng.integers(3, size=(count, 1, 1))
            ordered = np.where(way == 1, rising := np.sort(vectors), rising[..., ::-1])
            points[:, layout.columns[rv]] = np.where(way, ordered, vectors).reshape(count, -1)
        return points

    def log_stand_in(self, points: Array) -> Array:
        """The log density of `draw`, less the prior terms of the variables that it draws."""
        wide = points[:, self._wide]
        z = np.arcsinh(wide)[..., None] / WIDE_SCALES
        mixture = np.exp(-0.5 * z**2) @ (WIDE_SHARES / WIDE_SCALES / np.sqrt(2 * np.pi))
        total = np.log(mixture / np.hypot(1, wide)).sum(axis=1)
        for rv in self._sorted:
            vectors = self._vectors(points, rv)
            steps = np.diff(vectors)
            in_order = (steps >= 0).all(axis=(1, 2)) | (steps <= 0).all(axis=(1, 2))
            log_orders = vectors.shape[1] * gammaln(vectors.shape[2] + 1)
            total += np.where(in_order, np.logaddexp(0, log_orders), 0) - np.log(3)
        return total

    def _vectors(self, points: Array, rv: Variable) -> Array:
        vectors = points[:, self._layout.columns[rv]]
        return vectors.reshape(len(points), -1, self._layout.shapes[rv][-1])

    def _may_need_sorting(self, rv: Variable) -> bool:
        """A Potential that orders ten values would reject all but one draw in 3.6 million."""
        graph, shape = self._graph, self._layout.shapes[rv]
        is_rare = bool(shape) and prod(shape[:-1]) * gammaln(shape[-1] + 1) > np.log(100)
        is_parent = any(rv in graph.parents(other) for other in self._layout.variables)
        is_plain = not is_discrete(rv) and self._priors[rv].sorting is None
        return is_rare and is_plain and not is_parent and is_exchangeable(graph, rv)

    def _compile(self) -> None:
        graph = self._graph
        self._wide = self._layout.columns_of(self.stand_ins)
        self._drawn = [rv for rv in self._layout.variables if rv not in self.stand_ins]
        outputs = {}

        def draw_or_keep(rv: Variable, rebuilt: Variable) -> Variable:
            if rv not in self._drawn:
                return graph.at_values(rv, rebuilt)
            draw = self._priors[rv].draw(rebuilt)
            outputs[rv] = graph.unconstrained(rv, draw, rebuilt)
            return draw

        graph.substitute(self._drawn, draw_or_keep)
        draws = [outputs[rv] for rv in self._drawn]
        generators = generators_of(draws)
        self._n_generators = len(generators)
        self._function = graph.function([*self._layout.inputs, *generators], draws)

    def _first_to_overflow(self) -> Variable | None:
        """Half the draws of a Gamma(0.001, 0.001) round to 0, and are no use as a start."""
        suspects = [rv for rv in self._drawn if self._graph.transforms[rv] is not None]
        points = self.draw(TRIAL_DRAWS, np.random.default_rng(0))
        points = points[np.abs(points[:, self._wide]).max(axis=1, initial=0) < 30]
        for rv in suspects:
            if (~np.isfinite(points[:, self._layout.columns[rv]]).all(axis=1)).sum() > 1:
                return rv
        return None
