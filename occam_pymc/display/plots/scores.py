"""Evidence beside LOO and WAIC, and how each estimate converged."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from occam_pymc.classical import CrossValidation
from occam_pymc.comparison.compare import Comparison
from occam_pymc.comparison.predictive.tables import error_of_sum, pointwise_elpd
from occam_pymc.display.comparisons import reliable_differences, reliable_factors
from occam_pymc.display.plots import canvas
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.private_names import WAIC

ESTIMATOR: dict[str, Any] = {"marker": "x", "color": canvas.COLOURS[4], "linestyle": "none"}


class Panel(NamedTuple):
    title: str
    unit: str
    values: Any
    errors: Any
    reliable: pd.Series


def plot_scores(result: Comparison) -> Figure:
    """Each model's distance from the best, by each criterion."""
    table = result.table
    factors = table["log_bf"], table["log_bf_se"], reliable_factors(table)
    panels = [Panel("Evidence", "log Bayes factor", *factors)]
    if paired := list(table.index[table["elpd_diff"].notna()]):
        terms = {name: pointwise_elpd(result.pointwise[name], WAIC) for name in paired}
        best = table.loc[paired, "elpd_waic"].idxmax()
        gaps = [terms.get(name, np.nan) - terms[best] for name in table.index]
        trusted = table["waic_reliable"] & table["waic_reliable"][best]
        loo = table["elpd_diff"], table["elpd_diff_se"], reliable_differences(table)
        waic = np.sum(gaps, axis=1), list(map(error_of_sum, gaps)), trusted
        panels += [Panel("LOO", "elpd difference", *loo), Panel("WAIC", "elpd difference", *waic)]
    return _distances(table, panels)


def plot_cross_validation(result: CrossValidation) -> Figure:
    """Each model's distance from the best, on the held-out data."""
    table = result.table
    gaps = table["elpd_diff"], table["elpd_diff_se"], reliable_factors(table)
    return _distances(table, [Panel("Cross-validation", "elpd difference", *gaps)])


def _distances(table: pd.DataFrame, panels: list[Panel]) -> Figure:
    figure, axes = canvas.panels(len(panels), (2.7, canvas.row_height(table.index)), sharey=True)
    rows, all_reliable = np.arange(len(table)), True
    for ax, panel in zip(axes, panels, strict=True):
        values = np.asarray(panel.values)
        ax.axvline(0, **canvas.GUIDE)
        canvas.points(ax, values, rows, panel.reliable, xerr=panel.errors)
        for row in rows[~np.isfinite(values)]:
            word = "not available" if np.isnan(values[row]) else "infinitely worse"
            place = ax.get_yaxis_transform()
            ax.text(0.5, row, word, transform=place, ha="center", va="center", alpha=0.6)
        ax.set(title=panel.title, xlabel=f"{panel.unit} ± 1 se")
        ax.xaxis.set_major_locator(MaxNLocator(4))
        all_reliable &= bool(np.all(panel.reliable | np.isnan(values)))
        canvas.name_rows(ax, table.index, table["reliable"])
    canvas.legend(figure, reliable=all_reliable)
    return figure


def plot_convergence(evidences: Mapping[str, Evidence]) -> Figure:
    """The running estimate with its 95% band, or the estimators if it has no history."""
    figure, axes = canvas.panels(len(evidences), (3.2, 2.4))
    for ax, (name, result) in zip(axes, evidences.items(), strict=True):
        ax.axhline(result.log_evidence, linestyle="--", **canvas.GUIDE)
        ax.ticklabel_format(axis="y", useOffset=False)
        (_running if len(result.running) > 1 else _estimators)(ax, result)
        ax.set_title(canvas.text(name, result.reliable))
        if not result.reliable:
            _doubt(ax)
    figure.supylabel("log evidence", fontsize="medium")
    entries: list[tuple[str, Artist]] = [
        ("estimate", canvas.key(0, marker="none")),
        ("reported", canvas.key(1, marker="none", color="0.55", linewidth=0.8)),
    ]
    if any(result.reliable for result in evidences.values()):
        entries.append(("± 1.96 se", canvas.band(canvas.COLOURS[0])))
    if any(not result.reliable and len(result.running) > 1 for result in evidences.values()):
        entries.append(("each estimator", Line2D([], [], **ESTIMATOR)))
    canvas.legend(figure, entries, all(result.reliable for result in evidences.values()))
    return figure


def _doubt(ax: Axes) -> None:
    """Say why there is no band, and keep a flat line from looking like precision."""
    low, high = ax.get_ylim()
    margin = max(1 - (high - low), 0) / 2
    ax.set_ylim(low - margin, high + margin + 0.15 * max(high - low, 1))
    ax.text(0.5, 0.98, "error unknown", transform=ax.transAxes, ha="center", va="top", alpha=0.7)


def _running(ax: Axes, result: Evidence) -> None:
    running, colour = result.running, canvas.COLOURS[0]
    running = running[np.isfinite(running["log_evidence"])]
    spent, value, margin = running.index, running["log_evidence"], 1.96 * running["se"]
    if result.reliable:
        ax.fill_between(
            spent, value - margin, value + margin, color=colour, alpha=0.25, linewidth=0
        )
    else:  # How far the estimators are apart says more than an error that cannot be trusted.
        finals = result.estimates["log_evidence"]
        ax.plot([spent[-1]] * len(finals), finals, **ESTIMATOR)
    ax.plot(spent, value, color=colour)
    canvas.points(ax, spent[-1:], value.iloc[-1:], result.reliable, size=5)
    if spent[-1] > 100 * spent[0] > 0:
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set_xlabel("evaluations")


def _estimators(ax: Axes, result: Evidence) -> None:
    table = result.estimates
    places = np.arange(len(table))
    errors = {"yerr": 1.96 * table["se"]} if result.reliable else {}
    canvas.points(ax, places, table["log_evidence"], result.reliable, **errors)
    canvas.name_columns(ax, [canvas.text(name) for name in table.index])
    ax.set(xlabel="estimator", xlim=(-0.6, len(table) - 0.4))
