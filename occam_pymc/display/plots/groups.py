"""Evidence by participant, and the frequencies of models in the population."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from occam_pymc.display.plots import canvas
from occam_pymc.studies.group_comparison import GroupComparison


def plot_groups(result: GroupComparison, reference: str | None = None) -> Figure:
    """A panel for each rival of `reference`, with every group's log Bayes factor, sorted."""
    best = result.table.index[0] if reference is None else result._known(reference)
    rivals = [name for name in result.table.index if name != best]
    if not rivals:
        raise ValueError("A Bayes factor needs a second model.")
    kept = result.index.isin(result.included)
    scores, se, reliable = (t[kept] for t in (result.log_evidence, result.se, result.reliable))
    is_few = len(scores) <= canvas.MOST_TICKS
    width = max(3.0, 0.22 * len(scores)) if is_few else 4.2
    figure, axes = canvas.panels(len(rivals), (width, 2.7), columns=3, sharey=True)
    for ax, rival in zip(axes, rivals, strict=True):
        factors = (scores[best] - scores[rival]).sort_values(kind="stable")
        errors = np.hypot(se[best], se[rival]).loc[factors.index]
        trusted = (reliable[best] & reliable[rival]).loc[factors.index]
        places = np.arange(len(factors))
        ax.axhline(0, **canvas.GUIDE)
        ax.axhspan(-np.log(3), np.log(3), color="0.5", alpha=0.15, linewidth=0)
        canvas.points(ax, places, factors, trusted, size=6 if is_few else 2.5, yerr=errors)
        canvas.off_the_scale(ax, places, factors)
        tally = f"{(factors > 0).sum()} for, {(factors < 0).sum()} against"
        ax.set_title(f"{canvas.versus(best, rival, trusted.all())}\n{tally}")
        _name_groups(ax, trusted, "sorted")
    figure.supylabel("log Bayes factor ± 1 se", fontsize="medium")
    entries = [("BF within 3", canvas.band("0.5", 0.15))]
    canvas.legend(figure, entries, reliable.all(axis=None))
    return figure


def plot_probabilities(result: GroupComparison) -> Figure:
    """Each model's probability in each group, with the groups sorted by their winner."""
    shares = result.probability[result.table.index]
    order = np.lexsort([-shares.max(axis=1), shares.to_numpy().argmax(axis=1)])
    shares = shares.iloc[order]
    reliable = result.reliable.loc[shares.index, shares.columns]
    size = (float(np.clip(0.3 * len(shares) + 2, 4.5, 9)), canvas.row_height(shares.columns))
    figure, (ax,) = canvas.panels(1, size)
    image = ax.imshow(shares.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    figure.colorbar(image, ax=ax, label="probability")
    canvas.name_rows(ax, shares.columns, reliable.all(), grid=False)
    _name_groups(ax, reliable.all(axis=1), "sorted by winner")
    ax.plot(*np.nonzero(~reliable.to_numpy()), "o", markersize=4, mfc="white", mec="black")
    canvas.legend(figure, reliable=reliable.all(axis=None))
    return figure


def plot_frequencies(result: GroupComparison) -> Figure:
    """The result of random-effects model selection."""
    table = result.table
    rows, trusted = np.arange(len(table)), bool(table["reliable"].all())
    figure, (left, right) = canvas.panels(2, (3.2, canvas.row_height(table.index)), sharey=True)
    canvas.points(left, table["frequency"], rows, trusted, xerr=table["frequency_sd"])
    canvas.points(right, table["protected_exceedance"], rows, trusted)
    for ax, name in ((left, "frequency ± 1 SD"), (right, "protected exceedance probability")):
        ax.axvline(1 / len(table), **canvas.GUIDE)
        ax.set(xlabel=name, xlim=(-0.04, 1.04))
        canvas.name_rows(ax, table.index, table["reliable"])
    canvas.legend(figure, reliable=trusted)
    return figure


def _name_groups(ax: Axes, reliable: pd.Series, order: str) -> None:
    """Name every group or none: the numbers of a plain axis would be read as their ids."""
    by = canvas.text(tuple(reliable.index.names))
    if len(reliable) <= canvas.MOST_TICKS:
        canvas.name_columns(ax, list(map(canvas.text, reliable.index, reliable, strict=True)))
        ax.set_xlabel(f"{by}, {order}")
    else:
        ax.set_xticks([])
        ax.set_xlabel(f"{by} ({len(reliable):,} in all), {order}")
