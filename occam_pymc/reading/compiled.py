"""A model as batched functions of flat, unconstrained points."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction
from occam_pymc.errors import ModelError
from occam_pymc.reading.draws import Start
from occam_pymc.reading.graph import ModelGraph
from occam_pymc.reading.layout import Layout, is_discrete
from occam_pymc.reading.predictors import affine_cuts
from occam_pymc.reading.priors import read_prior
from occam_pymc.reading.protocol import Levels, Target
from occam_pymc.reading.terms import Terms, sort_terms
from occam_pymc.reading.transforms import leaves_support

MAX_PARAMETERS = 5_000
MAX_OBSERVATIONS = 5_000_000
MAX_HUBS = 8


class CompiledModel:
    """Some terms of a model, ready to evaluate. Each function is compiled when first needed."""

    def __init__(self, graph: ModelGraph, terms: Terms) -> None:
        self.graph, self.terms, self.label = graph, terms, graph.label
        self.layout = Layout(graph, terms.parameters)
        self.priors = {rv: read_prior(graph, rv, shape) for rv, shape in self.layout.shapes.items()}
        self.prior_terms = [*terms.parameters, *terms.prior_potentials]
        self.likelihood_terms = [*terms.observed, *terms.likelihood_potentials]
        self._functions: dict[tuple[Variable, ...], BatchedFunction] = {}

    @cached_property
    def start(self) -> Start:
        return Start(self.graph, self.layout, self.priors, self.terms.prior_potentials)

    def target(self, kept: Array | None = None) -> Target:
        """The posterior, given all observations or those that the flat mask `kept` marks.

        Its prior is normalised as far as the mass is known exactly: see `normalisation`.
        """
        log_density = partial(self._log_density, kept=kept)
        layout, cost = self.layout, self.layout.dimension + self.n_observed_values
        terms = partial(self._flat_terms, kept=kept)
        log_prior = self.log_prior_terms if self._is_drawn_as_written else None
        return Target(
            layout.dimension,
            log_density,
            self.start.draw,
            layout.discrete,
            self._hubs,
            cost,
            terms,
            layout.axes,
            log_prior,
            None
            if self._must_guard_user_code
            else Levels(self._flat_prior_terms, self._predictors, self._prior_of),
        )

    def _flat_prior_terms(self, points: Array) -> Iterator[Array]:
        return map(flattened, self.log_terms(points, self.prior_terms))

    def _variables_in(self, columns: Array) -> list[Variable]:
        return [rv for rv, span in self.layout.columns.items() if np.isin(span, columns).any()]

    def _predictors(self, columns: Array) -> Iterator[Callable[[Array], Array] | None]:
        graph, layout = self.graph, self.layout
        offsets = [graph.values[rv] for rv in self._variables_in(columns)]
        terms = [graph.log_terms[term] for term in self.likelihood_terms]

        def read(function: Callable[..., Any], points: Array) -> Array:
            return flattened(function(layout.split(points), len(points)))

        for cut in affine_cuts(terms, offsets, set(layout.inputs) - set(offsets))[:0:-1]:
            if cut:
                yield partial(read, graph.function(layout.inputs, cut))
        yield None

    def _prior_of(self, columns: Array) -> Target | None:
        hubs = self._variables_in(columns)
        if any(parent not in hubs for rv in hubs for parent in self.graph.parents(rv)):
            return None
        return self.prior_alone(hubs, []).target()

    @property
    def _is_drawn_as_written(self) -> bool:
        return self.start.is_prior and not self.terms.prior_potentials

    @property
    def n_observed_values(self) -> int:
        return sum(self.graph.data[self.graph.values[rv]].size for rv in self.terms.observed)

    @cached_property
    def _hubs(self) -> tuple[int, ...]:
        """Parents of other priors first, then variables much smaller than the largest."""
        sizes = {rv: len(c) for rv, c in self.layout.columns.items() if not is_discrete(rv)}
        parents = {parent for rv in sizes for parent in self.graph.parents(rv)}
        hubs: list[int] = []
        for rv in sorted(sizes, key=lambda rv: (rv not in parents, sizes[rv])):
            is_small = 2 * sizes[rv] <= max(sizes.values())
            if (rv in parents or is_small) and len(hubs) + sizes[rv] <= MAX_HUBS:
                hubs += self.layout.columns[rv]
        return tuple(hubs)

    def prior_alone(
        self, variables: Sequence[Variable], potentials: Sequence[Variable]
    ) -> CompiledModel:
        """The same model with only these prior terms, and no likelihood."""
        return CompiledModel(self.graph, Terms(tuple(variables), tuple(potentials)))

    def with_responses(self, responses: Mapping[str, Array]) -> CompiledModel:
        """The same model on other values of its observed variables. Nothing is compiled."""
        other = copy(self)
        other.graph = self.graph.with_responses(
            {rv: responses[rv.name] for rv in self.terms.observed}
        )
        other._functions = {}
        other.__dict__.pop("_all_terms", None)
        if not self.graph.read_by_user:
            other.__dict__["_all_terms"] = self._all_terms.with_data(other.graph.data)
        if any(v in self.graph.responses for rv in self.priors for v in self.graph.own_graph(rv)):
            other.__dict__.pop("start", None)
        return other

    def unbatched(self) -> CompiledModel:
        """The same model, with everything computed by PyTensor itself, one point at a time."""
        graph = copy(self.graph)
        graph.unbatched = True
        return CompiledModel(graph, self.terms)

    @property
    def is_faithful(self) -> bool:
        """False once a batch of this density has been found to differ from PyTensor's."""
        return self._all_terms.is_faithful

    def can_skip_a_check(self) -> bool:
        return self._all_terms.can_skip_a_check()

    def confirm(self, points: Array, n_checked: int) -> bool:
        """Check the density at some of these points against PyTensor's own evaluation."""
        function = self.function_of(self._terms_by_factor)
        if function.calls_user_code:
            points = points[self.log_prior_terms(points) > -np.inf]
        if len(points):
            function.confirm(self.layout.split(points), len(points), n_checked)
        return self.is_faithful

    def log_terms(self, points: Array, terms: Sequence[Variable]) -> Iterator[list[Array]]:
        """Yield these terms, not summed and with the batch last, for chunk after chunk."""
        return self.function_of(terms).chunks(self.layout.split(points), len(points))

    def log_sum(self, points: Array, terms: Sequence[Variable]) -> Array:
        return np.concatenate([_total(chunk) for chunk in self.log_terms(points, terms)])

    def pointwise(self, points: Array, observations: slice | Array = slice(None)) -> Array:
        """The log likelihood as `(observations, points)`, over all observed variables in turn."""
        chunks = self.log_terms(points, self.terms.observed)
        return np.concatenate([flattened(chunk)[observations] for chunk in chunks], axis=1)

    def function_of(self, terms: Sequence[Variable]) -> BatchedFunction:
        if (key := tuple(terms)) not in self._functions:
            position = {term: k for k, term in enumerate(self.prior_terms + self.likelihood_terms)}
            self._functions[key] = self._all_terms.select([position[term] for term in terms])
        return self._functions[key]

    @cached_property
    def _all_terms(self) -> BatchedFunction:
        terms = [self.graph.log_terms[term] for term in self.prior_terms + self.likelihood_terms]
        function = self.graph.function(self.layout.inputs, terms)
        if function.is_random:
            raise ModelError(
                f"{self.label} draws random numbers inside its density, probably in a Potential. "
                "Make what it draws a variable of the model."
            )
        return function

    def _log_density(self, points: Array, kept: Array | None) -> tuple[Array, Array]:
        if not self.function_of(self.likelihood_terms).calls_user_code:
            return self._factors(points, kept)
        # The user's function may fail on values that the prior rules out.
        log_prior = self.log_prior_terms(points)
        allowed = log_prior > -np.inf
        first, second = log_prior, np.full(len(points), -np.inf)
        if allowed.any():
            first[allowed], second[allowed] = self._factors(points[allowed], kept)
        return first, second

    def log_prior_terms(self, points: Array) -> Array:
        return self.log_sum(points, self.prior_terms) if self.prior_terms else np.zeros(len(points))

    @property
    def _terms_by_factor(self) -> list[Variable]:
        """Those that `start` draws from come first, and the observed ones last."""
        terms, stand_ins = self.terms, self.start.stand_ins
        drawn = [rv for rv in terms.parameters if rv not in stand_ins]
        potentials = [*terms.prior_potentials, *terms.likelihood_potentials]
        return [*drawn, *stand_ins, *potentials, *terms.observed]

    def _factors(self, points: Array, kept: Array | None) -> tuple[Array, Array]:
        terms, stand_ins = self._terms_by_factor, self.start.stand_ins
        n_drawn = len(self.terms.parameters) - len(stand_ins)
        drawn, n_fixed = terms[:n_drawn], len(terms) - len(self.terms.observed)
        firsts, seconds = [], []
        for chunk in self.log_terms(points, terms):
            observed = chunk[n_fixed:] if kept is None else [flattened(chunk[n_fixed:])[kept]]
            nothing = [np.zeros(chunk[0].shape[-1])]
            firsts.append(_total(chunk[:n_drawn] or nothing))
            seconds.append(_total(chunk[n_drawn:n_fixed] + observed or nothing))
        first = np.concatenate(firsts) - self._log_mass(drawn)
        second = np.concatenate(seconds) - self._log_mass(stand_ins)
        if self.start.is_prior:
            return first, second
        with np.errstate(all="ignore"):
            log_stand_in = self.start.log_stand_in(points)
            return first + log_stand_in, second - log_stand_in

    def _flat_terms(self, points: Array, kept: Array | None) -> Iterator[Array]:
        """The prior's terms, then the likelihood's, then one row for the known normaliser."""
        if self._must_guard_user_code:  # All or nothing, so there are no separate terms.
            yield np.add(*self._log_density(points, kept))[None]
            return
        constant = -self._log_mass(self.terms.parameters)
        for chunk in self.log_terms(points, self.prior_terms + self.likelihood_terms):
            if kept is not None:
                first = len(self.prior_terms)
                last = first + len(self.terms.observed)
                chunk[first:last] = [flattened(chunk[first:last])[kept]]
            yield flattened([*chunk, np.full(chunk[0].shape[-1], constant)])

    @cached_property
    def _must_guard_user_code(self) -> bool:
        """Whether some points lie outside the prior, where the user's function may fail."""
        has_walls = self.terms.prior_potentials or any(
            prior.log_mass is None or leaves_support(self.graph.transforms[rv], rv)
            for rv, prior in self.priors.items()
        )
        return bool(has_walls) and self.function_of(self.likelihood_terms).calls_user_code

    def _log_mass(self, variables: Sequence[Variable]) -> float:
        return sum(self.priors[rv].log_mass or 0.0 for rv in variables)


def flattened(terms: Sequence[Array]) -> Array:
    """One row for each element of each term."""
    rows = [term.reshape(-1, term.shape[-1]) for term in terms]
    return rows[0] if len(rows) == 1 else np.concatenate(rows)


def _total(terms: Sequence[Array]) -> Array:
    """Sum log densities. A factor of zero makes the product zero, even beside a NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = reduce(np.add, [flattened([term]).sum(axis=0, dtype=float) for term in terms])
    if (undefined := np.isnan(total)).any():
        total[undefined & (flattened(terms) == -np.inf).any(axis=0)] = -np.inf
    return total


def compile_model(
    model: pm.Model,
    label: str = "The model",
    potentials: Mapping[str, str] | None = None,
    improper: Collection[str] = (),
) -> CompiledModel:
    """Read a model, and refuse it if it has no evidence. `label` names it in errors."""
    if not isinstance(model, pm.Model):
        raise TypeError(f"{label} is a {type(model).__name__}. Pass a pm.Model.")
    graph = ModelGraph(model, label)
    terms = sort_terms(graph, potentials or {}, improper)
    graph.read_responses()
    compiled = CompiledModel(graph, terms)
    for count, limit, what in (
        (compiled.layout.dimension, MAX_PARAMETERS, "parameters"),
        (compiled.n_observed_values, MAX_OBSERVATIONS, "observed values"),
    ):
        if count > limit:
            raise ModelError(
                f"{label} has {count:,} {what}, and the limit is {limit:,}. Pool trials into "
                "counts, integrate latent variables out, or compare within groups."
            )
    return compiled
