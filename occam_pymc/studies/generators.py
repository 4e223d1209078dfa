"""Where the data sets of a recovery study come from."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from occam_pymc.data.simulation import (
    BUILD_ROUTE,
    Responses,
    read_values,
    responses_of,
    simulate,
    values_at,
)
from occam_pymc.errors import ModelError
from occam_pymc.evidences.prior_routes import draw_from_prior, has_plain_prior
from occam_pymc.reading import CompiledModel

type Simulator = Callable[[np.random.Generator], Any]
type Generator = CompiledModel | Simulator
type Parameters = Mapping[str, Mapping[str, Any]] | None

PRIOR, SIMULATED = "prior", "simulated"


class Source(NamedTuple):
    """One generator at one parameter set. `values` is None for the prior, and for a function."""

    parameters: str
    name: str
    generator: Generator
    values: Mapping[str, Any] | None = None

    @property
    def remark(self) -> str | None:
        if self.values is None or not isinstance(self.generator, CompiledModel):
            return None
        drawn = [rv.name for rv in self.generator.layout.variables if rv.name not in self.values]
        if not drawn:
            return None
        return (
            f"The set {self.parameters!r} has no value for {drawn}, so {self.name} drew new ones "
            "from its prior for each data set. Add them to the set to hold them fixed."
        )

    def draw(self, count: int, like: Responses, rng: np.random.Generator) -> Responses:
        """`count` data sets, each with the names and shapes of `like`."""
        generator, values = self.generator, self.values
        if not isinstance(generator, CompiledModel):
            draws = [self._named(generator(rng), like) for _ in range(count)]
            return {name: np.stack([draw[name] for draw in draws]) for name in like}
        if values is None:
            # Flat points would lose the draws that round onto a bound, and hide those that fail.
            values = (
                {}
                if has_plain_prior(generator)
                else values_at(generator, draw_from_prior(generator, count, rng), rng)
            )
        self._named(responses_of(generator), like)
        return renamed(simulate(generator, values, count, rng), like)

    def _named(self, responses: Any, like: Responses) -> Responses:
        given = responses if isinstance(responses, Mapping) else {"": responses}
        arrays = renamed({name: np.asarray(array) for name, array in given.items()}, like)
        is_numeric = all(array.dtype.kind in "biuf" for array in arrays.values())
        if shapes_of(arrays) != shapes_of(like) or not is_numeric:
            raise ModelError(
                f"The generator {self.name!r} gives responses of shapes {shapes_of(arrays)}, and "
                f"the models need numbers of shapes {shapes_of(like)}. If the design changes from "
                f"one data set to the next: {BUILD_ROUTE}"
            )
        return arrays


def shapes_of(responses: Responses) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in responses.items()}


def renamed(responses: Responses, like: Responses) -> Responses:
    """A lone observed variable may have any name."""
    is_lone = len(responses) == len(like) == 1
    return dict(zip(like, responses.values(), strict=True)) if is_lone else responses


def read_sources(generators: Mapping[str, Generator], parameters: Parameters) -> list[Source]:
    models = {name: g for name, g in generators.items() if isinstance(g, CompiledModel)}
    functions = [Source(SIMULATED, name, g) for name, g in generators.items() if name not in models]
    if parameters is None:
        return [*(Source(PRIOR, name, model) for name, model in models.items()), *functions]
    if not models:
        raise ValueError("parameters= is for generators that are models, and these are functions.")
    sets = parameters.values() if isinstance(parameters, Mapping) else ()
    if not sets or not all(isinstance(values, Mapping) for values in sets):
        raise TypeError(
            'parameters must be a dict of named sets, such as {"weak": {"slope": 0.1}, '
            '"strong": {"slope": 2}}.'
        )
    sources = []
    for label, given in parameters.items():
        where = f"The parameter set {label!r}"
        own = {name: given[name] for name in models if isinstance(given.get(name), Mapping)}
        shared = {key: value for key, value in given.items() if key not in own}
        _check_names(shared, list(models.values()), where)
        for name, model in models.items():
            _check_names(own.get(name, {}), [model], where)
            values = read_values(model, {**shared, **own.get(name, {})}, where)
            sources.append(Source(str(label), name, model, values))
    return [*sources, *functions]


def _check_names(values: Mapping[str, Any], models: list[CompiledModel], where: str) -> None:
    known = list(dict.fromkeys(rv.name for model in models for rv in model.layout.variables))
    if unknown := [name for name in values if name not in known]:
        raise ValueError(
            f"{where} names {unknown[0]!r}, which is not a free variable. Give values to {known}."
        )
