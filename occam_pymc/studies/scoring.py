"""Score every model on one unit of a study. Whatever goes wrong is recorded, not raised."""

import warnings
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.fit_criteria import criteria_of
from occam_pymc.comparison.compare import Probabilities, labels_of, read_probabilities
from occam_pymc.comparison.model_sets import Member, read_models
from occam_pymc.comparison.predictive.alignment import predict
from occam_pymc.comparison.predictive.tables import totals, waic_warnings
from occam_pymc.errors import ModelError, ZeroEvidenceError
from occam_pymc.evidences.evidence import Evidence, evidence_from
from occam_pymc.evidences.fitting import fit_model
from occam_pymc.inference.result import Measurement
from occam_pymc.options import Options, derived_seed
from occam_pymc.reading import CompiledModel
from occam_pymc.studies.fingerprints import (
    BLANK_FINGERPRINTS,
    POSTERIOR_PROBES,
    fingerprints,
    matches,
)
from occam_pymc.studies.runner import Runner

type Row = dict[str, Any]

BEST_FIT, PREDICTIVE = ("sse", "aic", "bic"), ("loo", "waic")
BLANK_ROW: Row = {
    "unit": 0,
    "model": "",
    "evidence": np.nan,
    "se": np.nan,
    "reliable": False,
    **dict.fromkeys(BEST_FIT + PREDICTIVE, np.nan),
    "method": "",
    "shapes": "",
    "notes": "",
    "error": "",
    **BLANK_FINGERPRINTS,
}


class Unit(NamedTuple):
    """`label` seeds the unit's fits, and `content` is what its models are made from.

    `known` holds the evidences that need no fit of their own.
    """

    position: int
    label: tuple[Any, ...]
    content: Any
    known: Mapping[str, Measurement] = {}

    def seed_for(self, model: str, seed: int) -> int:
        """One empty row makes pandas read participant 7 as 7.0, which must change nothing."""
        label = (int(x) if isinstance(x, float) and x.is_integer() else x for x in self.label)
        return derived_seed(seed, *label, model)


class Scored(NamedTuple):
    rows: list[Row]
    draws: dict[str, Evidence]

    @property
    def position(self) -> int:
        return self.rows[0]["unit"]

    @property
    def succeeded(self) -> bool:
        return not any(row["error"] for row in self.rows)


@dataclass(frozen=True)
class Settings:
    """All that decides the scores, besides the models."""

    options: Options
    criteria: tuple[str, ...]
    prior_probabilities: Probabilities
    loo_by: Any
    keep_draws: bool
    seed: int
    fingerprinted: bool

    @property
    def needs_draws(self) -> bool:
        return self.keep_draws or any(criterion in PREDICTIVE for criterion in self.criteria)


@dataclass
class Job:
    """Scores units whose content `build` turns into a dict of models."""

    settings: Settings
    build: Callable[[Any], Any] = field(default=dict)

    def members(self, unit: Unit) -> dict[str, Member]:
        models = self.build(unit.content)
        if not isinstance(models, Mapping):
            raise TypeError(
                f"build returned a {type(models).__name__}. Return a dict of names and models, "
                'such as {"FLMP": flmp, "LIM": lim}.'
            )
        return read_models(models, self.settings.options)

    def score_all(self, units: Sequence[Unit], cores: int | None) -> Generator[Scored]:
        """In any order. Closing the generator stops the workers."""
        return Runner(self, cores, len(units)).map(Job.score, units)

    def score(self, unit: Unit) -> Scored:
        settings, blank = self.settings, {**BLANK_ROW, "unit": unit.position}
        try:
            members, notices = self.members_and_notices(unit)
            read_probabilities(settings.prior_probabilities, list(members))
            labels = labels_of(members, settings.loo_by)
        except Exception as error:
            return Scored([{**blank, "error": _described(error)}], {})
        rows, evidences, left_out = {}, {}, set[int]()
        for name, member in members.items():
            row = rows[name] = {**blank, "model": name}
            notes, seed = list(notices), unit.seed_for(name, settings.seed)
            try:
                probes = [np.empty(0)]
                full = _score_model(
                    member, unit.known.get(name), settings, seed, row, notes, probes
                )
                if settings.fingerprinted:
                    row.update(fingerprints(member, labels.get(name), np.concatenate(probes, None)))
                if full is not None:
                    evidences[name] = full
                    notes += _score_predictions(name, full, labels, settings, row, left_out)
            except Exception as error:
                row["error"] = _described(error)
            row["notes"] = "\n".join(" ".join(note.split()) for note in notes)
        if len(left_out) > 1:
            _withhold_predictions(rows.values(), left_out)
        kept = {name: _without_model(e) for name, e in evidences.items() if settings.keep_draws}
        return Scored(list(rows.values()), kept)

    def is_unchanged(self, task: tuple[Unit, list[Row]]) -> tuple[int, bool]:
        """The unit's position, and whether its models are still those that gave these rows."""
        unit, rows = task
        members, _ = self.members_and_notices(unit)
        labels = labels_of(members, self.settings.loo_by)
        return unit.position, list(members) == [row["model"] for row in rows] and all(
            matches(row, members[row["model"]], labels.get(row["model"])) for row in rows
        )

    def members_and_notices(self, unit: Unit) -> tuple[dict[str, Member], list[str]]:
        """Warnings from a worker would be lost, or else repeated hundreds of times."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            members = self.members(unit)
        notices = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
        return members, list(dict.fromkeys(notices))


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _score_model(
    member: Member,
    known: Measurement | None,
    settings: Settings,
    seed: int,
    row: Row,
    notes: list[str],
    probes: list[Array],
) -> Evidence | None:
    """Fill in `row`, `notes` and `probes`, and return the full evidence if it has a use."""
    wanted = [criterion for criterion in settings.criteria if criterion in BEST_FIT]
    if isinstance(member, Evidence):
        if wanted:
            raise ModelError(f"A finished Evidence has no {wanted[0]}. Return the model itself.")
        row.update(evidence=member.log_evidence, se=member.se, reliable=member.reliable)
        row["method"] = member.method
        notes += member.warnings
        return member if settings.needs_draws else None

    row["shapes"], full = _shapes(member), None
    try:
        if known is not None:
            row.update(evidence=known.value, se=known.se, reliable=True, method="pool")
        elif "evidence" in settings.criteria or settings.needs_draws:
            fit = fit_model(member, settings.options, seed)
            value, se = fit.result.estimate
            row.update(evidence=value, se=se, reliable=not fit.result.doubts, method=fit.method)
            probes.append(fit.points[:: 1 + len(fit.points) // POSTERIOR_PROBES])
            notes += fit.result.doubts + fit.result.cautions
            full = evidence_from(fit, settings.options, seed) if settings.needs_draws else None
        if wanted:
            rng = np.random.default_rng(derived_seed(seed, "best fit"))
            found = criteria_of(member, rng, wanted)
            row.update({criterion: found[criterion] for criterion in wanted})
            notes += found["warnings"]
            probes.append(found["optima"])
    except ZeroEvidenceError:
        row.update(dict.fromkeys(PREDICTIVE, -np.inf), **dict.fromkeys(BEST_FIT, np.inf))
        row.update(evidence=-np.inf, se=0.0, reliable=False)
    return full


def _score_predictions(
    name: str,
    full: Evidence,
    labels: Mapping[str, Any],
    settings: Settings,
    row: Row,
    left_out: set[int],
) -> list[str]:
    """Fill in `row`, add the number of its terms to `left_out`, and return the notes."""
    if not set(settings.criteria) & set(PREDICTIVE):
        return []
    predictions = predict({name: full}, labels, lambda count: None)
    if predictions.scores:
        total = totals(predictions.scores, []).loc[name]
        row.update(loo=total["elpd_loo"], waic=total["elpd_waic"])
        left_out.add(len(predictions.scores[name]))
    return predictions.notes + waic_warnings(predictions.scores) * ("waic" in settings.criteria)


def _withhold_predictions(rows: Iterable[Row], left_out: set[int]) -> None:
    """A study ranks totals, and those over vectors and over single values do not compare."""
    counts = " and ".join(f"{count:,}" for count in sorted(left_out))
    note = (
        f"LOO and WAIC are withheld, because the models split the data into {counts} "
        "observations. Leave out the same groups with loo_by=."
    )
    for row in rows:
        row.update(dict.fromkeys(PREDICTIVE, np.nan), notes=f"{row['notes']}\n{note}".lstrip())


def _without_model(full: Evidence) -> Evidence:
    """As it would come back from a worker."""
    return Evidence(**full.__getstate__())


def _shapes(model: CompiledModel) -> str:
    return ", ".join(f"{rv.name} {shape}" for rv, shape in model.layout.shapes.items()) or "none"
