"""The response that a model expects, beside the one observed. Counts become proportions."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import CategoricalRV

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction
from occam_pymc.data.observations import Observed, describe
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import generators_of
from occam_pymc.reading.layout import Layout


@dataclass(frozen=True)
class _Means:
    variables: list[Variable]
    function: BatchedFunction | None


# Copies from `with_responses` share their layout, and so this work.
_cache: WeakKeyDictionary[Layout, _Means] = WeakKeyDictionary()


class Responses:
    """Observed and expected responses, on one scale.

    Attributes
    ----------
    observed : dict
        An array for each observed variable with a known mean: proportions for counts, and NaN
        where a value is missing or has no trials. A Categorical gains a last axis of 0s and 1s.
    values : array
        The data points alone, of all those variables in turn.
    without_mean : list of str
        The observed variables that are left out.
    data : list of Observed
        Every observed variable.
    """

    def __init__(self, model: CompiledModel) -> None:
        if model.layout not in _cache:
            _cache[model.layout] = _compile(model)
        means, self._layout = _cache[model.layout], model.layout
        described = {rv: describe(model.graph, rv) for rv in model.terms.observed}
        self.data = list(described.values())
        self.without_mean = [v.name for rv, v in described.items() if rv not in means.variables]
        self._function = means.function and means.function.with_data(model.graph.data)
        self.observed: dict[str, Array] = {}
        self._picks: list[tuple[Array, Array]] = []
        for k, rv in enumerate(means.variables):
            n_categories = None
            if isinstance(rv.owner.op, CategoricalRV):
                probe = model.start.draw(1, np.random.default_rng(0))
                n_categories = self._means(probe)[k].shape[-2]
            self._add(described[rv], n_categories)
        self.values = np.concatenate([[], *(a[~np.isnan(a)] for a in self.observed.values())])

    def expected(self, points: Array) -> dict[str, Array]:
        """For each array of `observed`, its expectation as `(points, *its shape)`."""
        arrays = {}
        for (name, observed), part in zip(self.observed.items(), self._parts(points), strict=True):
            arrays[name] = np.full((len(points), *observed.shape), np.nan)
            arrays[name][:, ~np.isnan(observed)] = part.T
        return arrays

    def expected_values(self, points: Array) -> Array:
        """The expectations of `values`, as `(values, points)`."""
        return np.concatenate([np.empty((0, len(points))), *self._parts(points)])

    def _add(self, variable: Observed, n_categories: int | None) -> None:
        seen, present = variable.seen, ~np.isnan(variable.values)
        trials = np.where(variable.trials > 0, variable.trials, 1.0)
        values = variable.values / trials
        if n_categories is not None:
            values = values[..., None] == np.arange(n_categories)
            seen, present, trials = (
                np.broadcast_to(a[..., None], values.shape) for a in (seen, present, trials)
            )
        self.observed[variable.name] = np.where(seen, values, np.nan)
        self._picks.append((np.flatnonzero(seen[present]), trials[seen][:, None]))

    def _means(self, points: Array) -> list[Array]:
        return self._function(self._layout.split(points), len(points)) if self._function else []

    def _parts(self, points: Array) -> list[Array]:
        return [
            means.reshape(-1, len(points))[rows] / trials
            for means, (rows, trials) in zip(self._means(points), self._picks, strict=True)
        ]


def _compile(model: CompiledModel) -> _Means:
    graph, expressions = model.graph, {}
    for rv in model.terms.observed:
        shape = graph.data[graph.values[rv]].shape
        if isinstance(rv.owner.op, CategoricalRV):
            expectation = rv.owner.op.dist_params(rv.owner)[0]
            shape = (*shape, expectation.shape[-1])
        else:
            try:
                expectation = mean(rv)
            except NotImplementedError, UndefinedMomentException:
                continue
        (expression,) = graph.substitute([pt.broadcast_to(expectation, shape)], graph.at_values)
        if not generators_of([expression]):
            expressions[rv] = expression
    outputs = list(expressions.values())
    function = graph.function(model.layout.inputs, outputs) if outputs else None
    return _Means(list(expressions), function)
