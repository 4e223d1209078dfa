"""Score several models, and line their scores up observation by observation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from occam_pymc.arrays import Array
from occam_pymc.comparison.predictive.groups import group_labels, observation_names
from occam_pymc.comparison.predictive.scores import MAX_REFITS, predictive_scores
from occam_pymc.data.observations import Observations
from occam_pymc.data.same_data import group_pairing, pairing
from occam_pymc.evidences.evidence import Evidence

NAMED_POINTS = 5


@dataclass(frozen=True, eq=False)
class Predictions:
    """Pointwise scores by model. The rows of the `paired` models are the same observations."""

    scores: dict[str, pd.DataFrame]
    paired: list[str]
    notes: list[str]


def labels_by_model(
    data: Mapping[str, Observations], constants: Mapping[str, Mapping[str, Any]], by: Any
) -> dict[str, Array]:
    """Each model's group labels: its own, or those of a model whose observations it pairs with."""
    data = {name: d for name, d in data.items() if d.variables and not d.unchecked}
    own = {name: group_labels(d, by, constants[name]) for name, d in data.items()}
    sources = {name: labels for name, labels in own.items() if labels is not None}
    if not isinstance(by, str):  # An array follows one arrangement: that of the first it fits.
        sources = dict(list(sources.items())[:1])
    labels = dict(sources)
    for name in (name for name in data if name not in sources):
        for source, theirs in sources.items():
            if (order := pairing(data[name], data[source])) is not None:
                labels[name] = theirs[order]
        if name not in labels:
            shapes = ", ".join(
                f"{v.name!r} {v.unit_shape} with dims {v.dims}" for v in data[name].variables
            )
            raise ValueError(
                f"The groups do not fit model {name!r}, which observes {shapes}. Pass the name of "
                "a dim or of a pm.Data, or an array with one label for each observation."
            )
    if any(len(pd.unique(values)) < 2 for values in labels.values()):
        raise ValueError("All observations are in one group, so none is left to predict it from.")
    return labels


def predict(
    evidences: Mapping[str, Evidence], labels: Mapping[str, Array], report: Callable[[int], None]
) -> Predictions:
    scores, notes = {}, []
    for name, result in evidences.items():
        table = predictive_scores(result, labels.get(name), report)
        if isinstance(table, str):
            notes.append(f"Model {name!r} has no LOO or WAIC, because {table}.")
            continue
        scores[name] = table
        if result.reliable and len(failed := np.flatnonzero(~table["reliable"])):
            named = (
                list(map(repr, table.index[failed[:NAMED_POINTS]].tolist()))
                if name in labels
                else observation_names(result._observations, failed[:NAMED_POINTS])
            )
            notes.append(
                f"The LOO of model {name!r} is unreliable at {len(failed):,} of {len(table):,} "
                f"points: {', '.join(named)}{', ...' * (len(failed) > NAMED_POINTS)}. The "
                f"posterior depends on them too much to be reweighted, and no refit settled it "
                f"(up to {MAX_REFITS} are tried, if the model is at hand). Use cross_validate."
            )
    if history := [
        n for n in scores if any(v.uses_history for v in evidences[n]._observations.variables)
    ]:
        notes.append(
            f"Earlier responses are predictors in {', '.join(map(repr, history))}, so LOO and "
            "WAIC are conditional on the observed history."
        )
    if not scores:
        return Predictions({}, [], notes)

    if labels:
        count = len(next(iter(scores.values())))
        notes.append(f"LOO and WAIC predict each of {count:,} whole groups from the others.")
    best = max(scores, key=lambda name: scores[name]["elpd_loo"].sum())
    paired = [best]
    for name in (name for name in scores if name != best):
        pair = [evidences[key]._observations for key in (best, name)]
        order = group_pairing(pair, [labels[best], labels[name]]) if labels else pairing(*pair)
        if order is None:
            cause = _why_unpaired(len(scores[name]), len(scores[best]), bool(labels))
            notes.append(f"The LOO difference between {name!r} and {best!r} is withheld: {cause}")
        else:
            scores[name] = scores[name].iloc[order].set_axis(scores[best].index)
            paired.append(name)
    return Predictions(scores, paired, notes)


def _why_unpaired(count: int, other: int, by_group: bool) -> str:
    if by_group:
        return "their groups hold different data. Give each observation the same label in both."
    if count != other:
        return (
            f"one leaves out each of {count:,} observations and the other each of {other:,}, so "
            "their totals do not compare either. Leave out the same groups with loo_by=."
        )
    return (
        "their observations are arranged differently, and no labels pair them. Give both the "
        "same dims and coords."
    )
