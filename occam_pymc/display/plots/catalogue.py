"""Which plots each type of result has. The first is its default."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure

from occam_pymc.comparison import Comparison
from occam_pymc.display.numbers import listed
from occam_pymc.display.plots import scores
from occam_pymc.evidences import Evidence

type Plot = Callable[..., Figure]

PLOTS: dict[type, dict[str, Plot]] = {
    Evidence: {"convergence": scores.plot_convergence},
    Comparison: {"scores": scores.plot_scores, "convergence": scores.plot_convergence},
}


def plot(result: Any, kind: str | None, options: Mapping[str, Any]) -> Figure:
    name, plots = type(result).__name__, PLOTS.get(type(result))
    if not plots:
        raise TypeError(f"{name} has no plot. Print it, or use to_markdown().")
    kind = next(iter(plots)) if kind is None else kind
    if kind not in plots:
        raise ValueError(f"{name} has no plot {kind!r}. It has {listed(map(repr, plots))}.")
    subject, *known = inspect.signature(plots[kind]).parameters
    if subject == "evidences":  # Such a plot serves one model or several.
        is_single = isinstance(result, Evidence)
        result = {"": result} if is_single else {key: result[key] for key in result.table.index}
    if unknown := sorted(set(options) - set(known)):
        takes = listed(known) or "none"
        raise TypeError(f"The plot {kind!r} has no option {unknown[0]!r}. It takes {takes}.")
    return plots[kind](result, **options)
