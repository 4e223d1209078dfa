"""Confusion matrices, mimicry and calibration."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from occam_pymc.display.numbers import with_error
from occam_pymc.display.plots import canvas
from occam_pymc.display.plots.canvas import LONGEST_LINE
from occam_pymc.display.report import label
from occam_pymc.display.studies import criterion_name, reliable_rows
from occam_pymc.studies.recovery import Recovery

N_BINS = 30
MOST_PAIRS = 6


def plot_confusion(result: Recovery, criterion: str | None = None, by_set: bool = False) -> Figure:
    """A matrix for each criterion, with its shares in the cells."""
    criteria = result.criteria if criterion is None else [criterion]
    matrices = [result.confusion(name, by_set=by_set) for name in criteria]
    rows, columns = matrices[0].shape
    margin = 0.08 * min(
        max(len(label(name)) for name in [*matrices[0].index, *result.models]), LONGEST_LINE
    )
    height = max(canvas.row_height(matrices[0].index), 0.5 * rows)
    size = (0.9 + margin + 0.55 * columns, 0.3 + 0.7 * margin + height)
    figure, axes = canvas.panels(len(matrices), size, columns=3 if columns < 7 else 2)
    flags = [reliable_rows(result, name, by_set) for name in criteria]
    for ax, name, shares, trusted in zip(axes, criteria, matrices, flags, strict=True):
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        errors = result.confusion_se(name, by_set=by_set).to_numpy()
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            cell = with_error(share, errors[row, column], decimals=2).replace(" ± ", "\n±")
            colour = "white" if share > 0.6 else "black"
            ax.text(column, row, cell, size="small", ha="center", va="center", color=colour)
        canvas.name_rows(ax, shares.index, trusted, grid=False)
        canvas.name_columns(ax, [canvas.text(model) for model in shares])
        ax.set(title=criterion_name(name), xlabel="chosen", ylabel="generator")
        ax.spines[:].set_visible(False)
    canvas.legend(figure, reliable=all(trusted.all() for trusted in flags))
    return figure


def plot_mimicry(
    result: Recovery, a: str | None = None, b: str | None = None, criterion: str | None = None
) -> Figure:
    """By how much one model beats another, under each as the generator. Overlap is mimicry."""
    criterion = result.criteria[0] if criterion is None else criterion
    named = [result._known(name) for name in (a, b) if name is not None]
    pairs = [pair for pair in combinations(result.models, 2) if set(named) <= set(pair)]
    pairs = [pair[::-1] if pair[1] == a or pair[0] == b else pair for pair in pairs]
    if not pairs or (named and a == b):
        raise ValueError("Mimicry needs two different models.")
    if len(pairs) > MOST_PAIRS and not named:
        pairs = _most_confused(result.confusion(criterion), pairs)
    generators = list(result.index.unique("generator"))
    figure, axes = canvas.panels(len(pairs), (3.8, 2.8), columns=3)
    unit = "log Bayes factor" if criterion == "evidence" else f"lead in {criterion.upper()}"
    trusted = reliable_rows(result, criterion)
    for ax, pair in zip(axes, pairs, strict=True):
        shown = [name for name in generators if name in pair or name not in result.models]
        _histograms(ax, result.differences(*pair, criterion), shown or generators, trusted)
        ax.set(title=canvas.versus(*pair), xlabel=unit, ylabel="data sets")
    canvas.legend(figure, reliable=trusted.all())
    return figure


def _most_confused(shares: pd.DataFrame, pairs: list) -> list:
    square = shares.reindex(shares.columns).fillna(0)
    return sorted(pairs, key=lambda pair: -(square + square.T).loc[pair])[:MOST_PAIRS]


def _histograms(ax: Axes, leads: pd.Series, generators: list[str], trusted: pd.Series) -> None:
    source = leads.index.get_level_values("generator")
    finite = leads[np.isfinite(leads) & source.isin(generators)]
    low, high = np.min(finite.to_numpy(), initial=0), np.max(finite.to_numpy(), initial=0)
    width = (high - low) / N_BINS or 1.0
    # An edge at zero, so that no bar mixes wins with losses.
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    handles, names = [], []
    for number, name in enumerate(generators):
        own, look = leads[source == name].dropna(), canvas.style(number)
        counts = np.histogram(own.clip(edges[0], edges[-1]), edges)[0]
        ax.stairs(counts, edges, fill=True, color=look["color"], alpha=0.4 if number == 0 else 0.1)
        del look["marker"]
        handles.append(ax.stairs(counts, edges, linewidth=1.5, **look))
        names.append(canvas.text(f"data from {name}", trusted[name]))
    ax.axvline(0, **canvas.GUIDE)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set_ylim(top=ax.get_ylim()[1] * 1.3)
    ax.legend(handles, names, edgecolor="none", framealpha=1, fontsize="small", loc="upper right")


def plot_calibration(result: Recovery) -> Figure:
    """How often a model was the true one, against the probability that it got."""
    if (table := result.calibration) is None:
        raise ValueError(
            "Calibration needs the evidence on data from the models' own priors. Call recover "
            "without parameters= and generators=."
        )
    figure, (ax,) = canvas.panels(1, (3.6, 3.4))
    trusted = bool(reliable_rows(result, "evidence").all())
    ax.axline((0, 0), (1, 1), **canvas.GUIDE)
    canvas.points(ax, table["probability"], table["observed"], trusted, yerr=table["se"])
    ax.set(xlabel="posterior probability", ylabel="share that was true ± 1 se", aspect="equal")
    ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    canvas.legend(figure, reliable=trusted)
    return figure
