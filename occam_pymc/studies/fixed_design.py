"""Score data sets that differ only in their responses, on models that are compiled once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.errors import ModelError
from occam_pymc.estimators.pooled import pooled_evidences
from occam_pymc.estimators.result import Measurement
from occam_pymc.model_sets import Member, read_models
from occam_pymc.options import derived_seed
from occam_pymc.same_data import pairing
from occam_pymc.studies.generators import renamed, shapes_of
from occam_pymc.studies.scoring import Job, Unit
from occam_pymc.target import CompiledModel
from occam_pymc.target.linear_likelihood import MAX_OBSERVATIONS, linear_family
from occam_pymc.target.normalisation import unknown_mass
from occam_pymc.target.observations import describe_data
from occam_pymc.target.simulation import BUILD_ROUTE, Responses, check_fixed_design, responses_of

BATCH = 100
FEWEST_POOLED = 10
MAX_POOLED_DIMENSION = 20
FINEST_POOLED_SE = 0.015


@dataclass(frozen=True, eq=False)
class Batch:
    """Data sets from one source. A unit's content is its batch and its row in that."""

    label: tuple[Any, ...]
    responses: Responses

    def __len__(self) -> int:
        return len(next(iter(self.responses.values())))

    def __getitem__(self, row: int) -> Responses:
        return {name: array[row] for name, array in self.responses.items()}


@dataclass
class FixedDesign(Job):
    models: Mapping[str, pm.Model] = field(default_factory=dict)
    _pool: tuple[Any, list[dict[str, Measurement]]] = (None, [])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "compiled"}

    @cached_property
    def compiled(self) -> dict[str, CompiledModel]:
        compiled = {}
        for name, member in read_models(self.models, self.settings.options).items():
            if not isinstance(member, CompiledModel):
                raise TypeError(f"{name!r} is a finished Evidence. Pass its pm.Model instead.")
            check_fixed_design(member)
            member.start  # noqa: B018 (compiled now, it is shared by every data set)
            compiled[name] = member
        for (first, a), (name, b) in pairwise(compiled.items()):
            if not _are_arranged_alike(a, b):
                raise ModelError(
                    f"Models {first!r} and {name!r} arrange their responses differently, so one "
                    f"cannot take those of the other. Give both the same layout, or: {BUILD_ROUTE}"
                )
        return compiled

    @property
    def template(self) -> Responses:
        return responses_of(next(iter(self.compiled.values())))

    @cached_property
    def pooled_models(self) -> list[str]:
        """The models whose evidences may come from a pool: small ones with a plain prior."""
        settings, options = self.settings, self.settings.options
        is_default = options.method == "auto" and options.max_evaluations is None
        if settings.needs_draws or "evidence" not in settings.criteria or not is_default:
            return []
        return [
            name
            for name, model in self.compiled.items()
            if 0 < model.layout.dimension <= MAX_POOLED_DIMENSION
            and options.se_for(model.layout.dimension) >= FINEST_POOLED_SE
            and model.n_observed_values <= MAX_OBSERVATIONS
            and model.start.is_prior
            and not (model.layout.discrete or model.terms.improper)
            and unknown_mass(model) is None
        ]

    def members(self, unit: Unit) -> dict[str, Member]:
        batch, row = unit.content
        return {name: _holding(model, batch[row]) for name, model in self.compiled.items()}

    def known(self, unit: Unit) -> Mapping[str, Measurement]:
        batch, row = unit.content
        if self._pool[0] != batch.label:
            found: list[dict[str, Measurement]] = [{} for _ in range(len(batch))]
            for name in self.pooled_models:
                for k, estimate in self._pooled(name, batch).items():
                    found[k][name] = estimate
            self._pool = batch.label, found
        return self._pool[1][row]

    def _pooled(self, name: str, batch: Batch) -> dict[int, Measurement]:
        model = self.compiled[name]
        rows = [k for k in range(len(batch)) if not _fault(model, batch[k])]
        if len(rows) < FEWEST_POOLED:
            return {}
        rng = np.random.default_rng(derived_seed(self.settings.seed, *batch.label, name, "pool"))
        target_se = self.settings.options.se_for(model.layout.dimension)
        with np.errstate(all="ignore"):
            family = linear_family([_holding(model, batch[k]) for k in rows], rng)
            estimates = [] if family is None else pooled_evidences(family, target_se, rng)
        return {k: found for k, found in zip(rows, estimates, strict=False) if found is not None}


def _are_arranged_alike(first: CompiledModel, second: CompiledModel) -> bool:
    """By their values and, since placeholders may all be equal, by their labels."""
    like = responses_of(first)
    theirs = renamed(responses_of(second), like)
    if shapes_of(theirs) != shapes_of(like):
        return False
    order = pairing(describe_data(first), describe_data(second))
    return order is not None and (len(like) > 1 or bool(np.all(np.diff(order) == 1)))


def _fault(model: CompiledModel, responses: Responses) -> str | None:
    like = responses_of(model)
    for name, array in renamed(responses, like).items():
        if not np.isfinite(array).all():
            return f"The simulated {name!r} is not finite. Check the generator and its values."
        if like[name].dtype.kind != "f" and np.any(array % 1):
            return f"The simulated {name!r} holds fractions, and {model.label} needs whole numbers."
    return None


def _holding(model: CompiledModel, responses: Responses) -> CompiledModel:
    if fault := _fault(model, responses):
        raise ValueError(fault)
    like = responses_of(model)
    responses = renamed(responses, like)
    return model.with_responses({name: responses[name].astype(like[name].dtype) for name in like})
