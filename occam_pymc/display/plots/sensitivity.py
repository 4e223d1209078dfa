"""Bayes factors over a grid of prior settings."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from occam_pymc.arrays import Array
from occam_pymc.display.plots import canvas
from occam_pymc.display.report import label
from occam_pymc.studies.sensitivities import Sensitivity


def plot_sensitivity(
    result: Sensitivity, x: str | None = None, reference: str | None = None
) -> Figure:
    """A curve for each model over the setting `x`, and a panel for each value of the others."""
    grid = result.index.to_frame(index=False)
    x = grid.nunique().idxmax() if x is None else x
    if x not in grid:
        raise ValueError(f"There is no setting {x!r}. The settings are {list(grid)}.")
    base = result.winner.value_counts().idxmax() if reference is None else result._known(reference)
    curves = {name: result.log_bayes_factor(base, name) for name in result.models if name != base}
    unit = f"log Bayes factor for\n{canvas.text(base)} ± 1 se"
    if not curves:
        parts = {"value": result.log_evidence, "se": result.se, "reliable": result.reliable}
        curves = {base: pd.DataFrame({key: part[base] for key, part in parts.items()})}
        unit = "log evidence ± 1 se"
    others = [name for name in grid if name != x]
    facets = list(grid.groupby(others, sort=False, dropna=False)) if others else [((), grid)]
    canvas.check_panels(len(facets), "Put the setting with the most values on x=")
    figure, axes = canvas.panels(len(facets), (3.4, 2.8), sharey=True)
    for ax, (values, rows) in zip(axes, facets, strict=True):
        places = _places(ax, rows[x])
        order = np.argsort(places)
        if base not in curves:
            ax.axhline(0, **canvas.GUIDE)
        for number, curve in enumerate(curves.values()):
            value, se, reliable = (curve[c].iloc[rows.index] for c in ("value", "se", "reliable"))
            ax.plot(places[order], value.iloc[order], **canvas.style(number, marker="none"))
            canvas.points(ax, places, value, reliable, number, yerr=se)
            canvas.off_the_scale(ax, places, value)
        title = ", ".join(f"{name} = {label(v)}" for name, v in zip(others, values, strict=True))
        ax.set(title=canvas.text(title), xlabel=canvas.text(x))
    figure.supylabel(unit, fontsize="medium", multialignment="center")
    entries = [(canvas.text(name), canvas.key(k)) for k, name in enumerate(curves)]
    trusted = result.reliable[result.log_evidence.notna()].fillna(True).all(axis=None)
    canvas.legend(figure, entries, trusted, title=None if base in curves else "over")
    return figure


def _places(ax: Axes, values: pd.Series) -> Array:
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        canvas.name_columns(ax, [canvas.text(value) for value in values])
        return np.arange(len(values))
    if values.max() >= 30 * values.min() > 0:
        ax.set_xscale("log")
    return values.to_numpy()
