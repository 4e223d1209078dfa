"""A snapshot of a PyMC model: its variables, its terms and the values of its data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.multivariate import CARRV
from pytensor import config, shared
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.sparse.type import SparseTensorType
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction, batched_function, is_foreign, with_inner_operations
from occam_pymc.reading.coordinates import Standardised, own_coordinates
from occam_pymc.reading.term_templates import derive_terms
from occam_pymc.reading.transforms import over_one_period, parts_of

type Replacement = Callable[[Variable, Variable], Variable]


class _Data(dict[Variable, Any]):
    """The values of shared variables, copied when first seen."""

    def __missing__(self, variable: SharedVariable) -> Any:
        return self.setdefault(variable, variable.get_value())


class ModelGraph:
    """Reads a model once. Later changes to the model or its `pm.Data` do not reach it."""

    def __init__(self, model: pm.Model, label: str) -> None:
        self.label = label
        self.unbatched = False  # Whether PyTensor computes every point, since batching failed it.
        self.free: list[Variable] = list(model.free_RVs)
        self.observed: list[Variable] = list(model.observed_RVs)
        self.potentials: list[Variable] = list(model.potentials)
        self.deterministics: list[Variable] = list(model.deterministics)
        self.data_variables = [
            v for v in model.data_vars if not isinstance(v.type, SparseTensorType)
        ]
        self.dims: dict[str, Sequence[str | None]] = dict(model.named_vars_to_dims)
        self.coords = {dim: values for dim, values in model.coords.items() if values is not None}
        self.transforms = {rv: model.rvs_to_transforms[rv] for rv in self.free + self.observed}
        self.transforms.update((rv, over_one_period(self.transforms[rv])) for rv in self.free)
        self.has_circular = any(
            self.transforms[rv] is not model.rvs_to_transforms[rv] for rv in self.free
        )
        self.transforms.update(
            (rv, own_coordinates(self.transforms[rv], rv, self.free)) for rv in self.free
        )
        self.responses = {rv: model.rvs_to_values[rv] for rv in self.observed}
        # Responses get roots of their own, so that they can be swapped while predictors stay.
        self.values = {rv: model.rvs_to_values[rv].type() for rv in self.free + self.observed}
        for rv in self.free:
            # PyMC bounds a mixture by the vector of its components' bounds, which fits no value.
            if isinstance(rv.owner.op, MixtureRV) and self.values[rv].type.ndim > rv.type.ndim:
                self.transforms[rv], self.values[rv] = None, rv.type()
        self.data = _Data()
        for root in graph_inputs([*model.named_vars.values(), *self.responses.values()]):
            if isinstance(root, SharedVariable) and not isinstance(root.type, RandomType):
                self.data[root] = root.get_value()

    def read_responses(self) -> None:
        arrays = self.evaluate(list(self.responses.values()))
        self.data.update(zip((self.values[rv] for rv in self.observed), arrays, strict=True))
        # PyMC's term for the seen values reads the missing ones too. Any valid filler will do.
        for rv, seen in zip(self.observed, arrays, strict=True):
            if isinstance(rv.owner.op, PartialObservedRV) and seen.size:
                (mask,) = self.evaluate(rv.owner.inputs[1:])
                self.data[self.values[rv.owner.outputs[1]]] = np.full(mask.sum(), seen.flat[0])

    @cached_property
    def log_terms(self) -> dict[Variable, Variable]:
        """Each variable's and Potential's log density, as `pm.sample` sees it, not summed."""
        variables = self.free + self.observed
        values = {rv: self.values[rv] for rv in variables}
        values.update((rv, self._readable(rv)) for rv in self.read_by_user)
        terms = derive_terms(values, self.transforms)
        terms = [
            self._mended(rv, as_tensor(term)) for rv, term in zip(variables, terms, strict=True)
        ]
        terms += self.substitute(self.potentials, self.at_values)
        return dict(zip(variables + self.potentials, map(as_tensor, terms), strict=True))

    @cached_property
    def read_by_user(self) -> list[Variable]:
        """Observed variables whose data a `logp` of the user's may read while it is built."""
        return [rv for rv in self.observed if any(map(has_users_density, self.own_operations(rv)))]

    def _readable(self, rv: Variable) -> Variable:
        """The responses in the form that PyMC would pass them in."""
        responses, kind = self.data[self.values[rv]], self.values[rv].type
        if isinstance(self.responses[rv], SharedVariable):
            return shared(responses, shape=kind.shape)
        return kind.make_constant(responses)

    def with_responses(self, responses: Mapping[Variable, Array]) -> ModelGraph:
        other = copy(self)
        other.data = copy(self.data)
        other.data.update((self.values[rv], array) for rv, array in responses.items())
        if self.read_by_user:
            other.__dict__.pop("log_terms", None)
        return other

    def _mended(self, rv: Variable, term: Variable) -> Variable:
        """PyMC's term, where what is good enough for sampling is not for an evidence."""
        if isinstance(rv.owner.op, CARRV):  # It leaves out its constants.
            adjacency = rv.owner.op.dist_params(rv.owner)[1]
            neighbours = (adjacency @ pt.ones((adjacency.shape[-1], 1))).ravel()
            return term + pt.log(neighbours / (2 * np.pi)).sum() / 2
        parts = parts_of(self.transforms[rv])
        if parts and isinstance(parts[-1], Standardised):
            parameters = self.substitute(rv.owner.inputs[2:], self.at_values)
            return parts[-1].log_term(rv, self.values[rv], parameters)
        if any(part.name == "interval" for part in parts) and self.parents(rv):
            return pt.where(pt.isnan(term), -np.inf, term)  # Bounds that cross give NaN.
        return term

    def at_values(self, rv: Variable, rebuilt: Variable) -> Variable:
        """A `Replacement` that gives each variable its value at the unconstrained point."""
        if (transform := self.transforms[rv]) is None:
            return self.values[rv]
        return transform.backward(self.values[rv], *rebuilt.owner.inputs)

    def unconstrained(self, rv: Variable, value: Variable, rebuilt: Variable) -> Variable:
        transform = self.transforms[rv]
        return as_tensor(
            value if transform is None else transform.forward(value, *rebuilt.owner.inputs)
        )

    @config.change_flags(traceback__limit=0)  # Recording stacks is a third of the work.
    def substitute(self, outputs: Sequence[Variable], replace: Replacement) -> list[Variable]:
        """Copy a graph, putting `replace(rv, rv on its replaced parents)` for each variable."""
        copies: dict[Variable, Variable] = {}
        for node in toposort(outputs):
            rebuilt = node.outputs
            if any(parent in copies for parent in node.inputs):
                rebuilt = [output.type.make_variable() for output in node.outputs]
                Apply(node.op, [copies.get(parent, parent) for parent in node.inputs], rebuilt)
            for old, new in zip(node.outputs, rebuilt, strict=True):
                if old in self.values:
                    new = old.type.filter_variable(replace(old, new), allow_convert=True)
                if new is not old:
                    copies[old] = new
        return [copies.get(output, output) for output in outputs]

    def function(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> BatchedFunction:
        return batched_function(inputs, [*map(as_tensor, outputs)], self.data, self.unbatched)

    def evaluate(self, outputs: Sequence[Variable]) -> list[Array]:
        """The values of expressions in the data alone."""
        if all(isinstance(output, Constant) for output in outputs):
            return [np.asarray(output.data) for output in outputs]
        return [value[..., 0] for value in self.function([], outputs)([], 1)]

    def own_graph(self, variable: Variable) -> list[Variable]:
        """The variable and all that it is built from, down to other variables of the model."""
        others = [rv for rv in self.values if rv is not variable]
        return list(ancestors([variable], blockers=others))

    def own_operations(self, variable: Variable) -> list[Any]:
        own = [v for v in self.own_graph(variable) if v is variable or v not in self.values]
        return list(with_inner_operations(v.owner.op for v in own if v.owner))

    def parents(self, variable: Variable) -> list[Variable]:
        """The free variables that a variable or Potential depends on directly."""
        own = set(self.own_graph(variable))
        return [rv for rv in self.free if rv in own and rv is not variable]


def has_users_density(op: Any) -> bool:
    """Nothing vouches that such a density integrates to 1, or for what it does with its value."""
    if isinstance(op, CustomSymbolicDistRV):
        return not op.inline_logprob
    return isinstance(op, CustomDistRV) or (isinstance(op, RandomVariable) and is_foreign(op))


def as_tensor(variable: Variable) -> Variable:
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def generators_of(outputs: Sequence[Variable]) -> list[Variable]:
    return [root for root in graph_inputs(outputs) if isinstance(root.type, RandomType)]


def names_of(variables: Iterable[Variable] | Mapping[Variable, Any]) -> str:
    return ", ".join(repr(variable.name) for variable in variables)
