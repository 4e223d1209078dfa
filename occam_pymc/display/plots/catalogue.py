"""Which plots each type of result has. The first is its default."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure

from occam_pymc.classical import Complexity, CrossValidation
from occam_pymc.comparison.compare import Comparison
from occam_pymc.display.numbers import listed
from occam_pymc.display.plots import (
    complexity,
    groups,
    parameters,
    predictions,
    recovery,
    scores,
    sensitivity,
)
from occam_pymc.display.studies import is_empty
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.studies import GroupComparison, Recovery, Sensitivity
from occam_pymc.studies.results import Study

type Plot = Callable[..., Figure]

BY_MODEL: dict[str, Plot] = {
    "convergence": scores.plot_convergence,
    "predictions": predictions.plot_predictions,
    "prior_posterior": parameters.plot_prior_posterior,
}
PLOTS: dict[type, dict[str, Plot]] = {
    Evidence: BY_MODEL,
    Comparison: {"scores": scores.plot_scores, **BY_MODEL},
    GroupComparison: {
        "groups": groups.plot_groups,
        "probabilities": groups.plot_probabilities,
        "frequencies": groups.plot_frequencies,
    },
    Recovery: {
        "confusion": recovery.plot_confusion,
        "mimicry": recovery.plot_mimicry,
        "calibration": recovery.plot_calibration,
    },
    Sensitivity: {"sensitivity": sensitivity.plot_sensitivity},
    Complexity: {"tradeoff": complexity.plot_tradeoff, "shares": complexity.plot_shares},
    CrossValidation: {"scores": scores.plot_cross_validation},
}


def plot(result: Any, kind: str | None, options: Mapping[str, Any]) -> Figure:
    name, plots = type(result).__name__, PLOTS.get(type(result))
    if not plots:
        raise TypeError(f"{name} has no plot. Print it, or use to_markdown().")
    kind = next(iter(plots)) if kind is None else kind
    if kind not in plots:
        raise ValueError(f"{name} has no plot {kind!r}. It has {listed(map(repr, plots))}.")
    if isinstance(result, Study) and is_empty(result):
        raise ValueError(f"No {result.unit} has a score for every model. See .failures.")
    _, *known = inspect.signature(plots[kind]).parameters
    if kind in BY_MODEL:
        is_single = isinstance(result, Evidence)
        result = {"": result} if is_single else {key: result[key] for key in result.table.index}
    if unknown := sorted(set(options) - set(known)):
        takes = listed(known) or "none"
        raise TypeError(f"The plot {kind!r} has no option {unknown[0]!r}. It takes {takes}.")
    return plots[kind](result, **options)
