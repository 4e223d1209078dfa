"""Score data sets that differ only in their responses, on models that are compiled once."""

import math
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched, pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from occam_pymc.comparison.model_sets import Member, read_models
from occam_pymc.data.observations import describe_data
from occam_pymc.data.same_data import pairing
from occam_pymc.data.simulation import BUILD_ROUTE, Responses, check_fixed_design, responses_of
from occam_pymc.errors import ModelError
from occam_pymc.evidences.fitting import confirmed
from occam_pymc.inference.result import Measurement
from occam_pymc.options import derived_seed
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.linear_likelihood import MAX_OBSERVATIONS, linear_family
from occam_pymc.reading.normalisation import unknown_mass
from occam_pymc.studies.generators import renamed, shapes_of
from occam_pymc.studies.pooled import pooled_evidences
from occam_pymc.studies.runner import Runner
from occam_pymc.studies.scoring import Job, Scored, Unit

BATCH = 100
FEWEST_POOLED = 10
MAX_POOLED_DIMENSION = 20
FINEST_POOLED_SE = 0.015
BATCHES_PER_CORE = 5  # Pooled before any is scored. Progress and checkpoints wait for that.
POOLED_PER_MESSAGE = 5  # Scoring such a data set can take less time than sending it.


class Batch(NamedTuple):
    """Data sets from one source, by the positions of their units. They can share a pool."""

    label: tuple[Any, ...]
    datasets: dict[int, Responses]


@dataclass
class FixedDesign(Job):
    """A unit's content is its responses."""

    models: Mapping[str, pm.Model] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        """A worker compiles for itself, and gets the data with its tasks."""
        return {"settings": self.settings, "models": self.models}

    @cached_property
    def compiled(self) -> dict[str, CompiledModel]:
        compiled = {}
        for name, member in read_models(self.models, self.settings.options).items():
            if not isinstance(member, CompiledModel):
                raise TypeError(f"{name!r} is a finished Evidence. Pass its pm.Model instead.")
            check_fixed_design(member)
            compiled[name] = confirmed(member)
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
            and options.se_for(model.layout.dimension, model.n_observed_values) >= FINEST_POOLED_SE
            and model.n_observed_values <= MAX_OBSERVATIONS
            and model.start.is_prior
            and not (model.layout.discrete or model.terms.improper)
            and unknown_mass(model) is None
        ]

    def add(self, source: tuple[str, str], datasets: Sequence[Responses]) -> list[Unit]:
        """Return units for more data sets from one source, and note which can share a pool."""
        first = sum(len(batch.datasets) for batch in self.batches)
        for rows in np.array_split(np.arange(len(datasets)), math.ceil(len(datasets) / BATCH)):
            members = {first + k: datasets[k] for k in rows.tolist()}
            self.batches.append(Batch((*source, int(rows[0])), members))
        return [Unit(first + k, (*source, k), data) for k, data in enumerate(datasets)]

    def members(self, unit: Unit) -> dict[str, Member]:
        return {name: _holding(model, unit.content) for name, model in self.compiled.items()}

    def score_all(self, units: Sequence[Unit], cores: int | None) -> Generator[Scored]:
        """Pools are tasks of their own, so that no two workers compute the same one."""
        if not self.pooled_models:
            yield from super().score_all(units, cores)
            return
        runner, left = Runner(self, cores, len(units)), {unit.position: unit for unit in units}
        needed = [batch for batch in self.batches if any(k in left for k in batch.datasets)]
        for batches in batched(needed, BATCHES_PER_CORE * runner.n_jobs, strict=False):
            known = defaultdict[int, dict[str, Measurement]](dict)
            pools = list(product(self.pooled_models, batches))
            with closing(runner.map(FixedDesign.pool, pools)) as answers:
                for name, evidences in answers:
                    for position, evidence in evidences.items():
                        known[position][name] = evidence
            positions = [k for batch in batches for k in batch.datasets if k in left]
            informed = [left[k]._replace(known=known[k]) for k in positions]
            yield from runner.map(Job.score, informed, POOLED_PER_MESSAGE)

    def pool(self, task: tuple[str, Batch]) -> tuple[str, dict[int, Measurement]]:
        """The model's name, and the evidences that a pool can vouch for, by position."""
        name, batch = task
        model = self.compiled[name]
        usable = {k: data for k, data in batch.datasets.items() if not _fault(model, data)}
        if len(usable) < FEWEST_POOLED:
            return name, {}
        rng = np.random.default_rng(derived_seed(self.settings.seed, *batch.label, name, "pool"))
        target_se = self.settings.options.se_for(model.layout.dimension, model.n_observed_values)
        try:
            with np.errstate(all="ignore"):
                family = linear_family([_holding(model, data) for data in usable.values()], rng)
                estimates = [] if family is None else pooled_evidences(family, target_se, rng)
        except Exception:  # Each data set then gets its own fit, which records any error.
            return name, {}
        return name, {k: e for k, e in zip(usable, estimates, strict=False) if e is not None}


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
            return (
                f"The simulated {name!r} is not finite, so its draw failed. The generator's "
                "parameters were invalid or too large to draw from: narrow its priors, or check "
                "its values."
            )
        if like[name].dtype.kind != "f" and np.any(array % 1):
            return f"The simulated {name!r} holds fractions, and {model.label} needs whole numbers."
    return None


def _holding(model: CompiledModel, responses: Responses) -> CompiledModel:
    if fault := _fault(model, responses):
        raise ValueError(fault)
    like = responses_of(model)
    responses = renamed(responses, like)
    return model.with_responses({name: responses[name].astype(like[name].dtype) for name in like})
