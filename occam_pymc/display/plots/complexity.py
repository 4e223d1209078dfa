"""Fit against complexity, and where the complexity comes from."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from occam_pymc.classical import Complexity
from occam_pymc.display.plots import canvas
from occam_pymc.display.toolbox import SHARES


def plot_tradeoff(result: Complexity) -> Figure:
    """Evidence is fit less complexity, so it is equal along each diagonal."""
    table = result.table
    if table["complexity"].isna().all():
        raise ValueError("No model's evidence could be split. See .warnings.")
    figure, (ax,) = canvas.panels(1, (4.6, 3.6))
    entries = []
    for number, (name, row) in enumerate(table.iterrows()):
        place = [row["complexity"]], [row["max_log_likelihood"]]
        canvas.points(ax, *place, row["reliable"], number, size=8, xerr=[row["se"]])
        fill = "full" if row["reliable"] else "none"
        absent = " (not split)" * bool(np.isnan(row["complexity"]))
        marker = canvas.key(number, linestyle="none", fillstyle=fill)
        entries.append((canvas.text(name, row["reliable"]) + absent, marker))
    # At least one log unit is in view, so that rounding errors do not look like differences.
    for name, limit in (("complexity", ax.set_xlim), ("max_log_likelihood", ax.set_ylim)):
        margin = max(0.5, 0.1 * (table[name].max() - table[name].min()))
        limit(table[name].min() - margin, table[name].max() + margin)
    sides, (low, high) = np.array(ax.get_xlim()), ax.get_ylim()
    for level in MaxNLocator(8).tick_values(low - sides[1], high - sides[0]):
        ax.plot(sides, level + sides, **canvas.GUIDE, alpha=0.3)
    (best,) = ax.plot(sides, table["log_evidence"].iloc[0] + sides, "--", **canvas.GUIDE)
    ax.ticklabel_format(useOffset=False)
    ax.set(xlabel="complexity", ylabel="fit (maximum log likelihood)")
    canvas.legend(figure, [*entries, ("highest evidence", best)], table["reliable"].all())
    return figure


def plot_shares(result: Complexity) -> Figure:
    """The complexity, and its parts under the Laplace approximation."""
    table, titles = result.table, {"complexity": "Complexity"} | SHARES
    size = (1.9, canvas.row_height(table.index))
    figure, axes = canvas.panels(len(titles), size, len(titles), sharex=True, sharey=True)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        ax.axvline(0, **canvas.GUIDE)
        ax.hlines(range(len(table)), 0, table[name].fillna(0), color="0.6", zorder=1)
        canvas.points(ax, table[name], range(len(table)), table["reliable"])
        canvas.name_rows(ax, table.index, table["reliable"])
        ax.set_title(title)
    figure.supxlabel("natural log units", fontsize="medium")
    canvas.legend(figure, reliable=table["reliable"].all())
    return figure
