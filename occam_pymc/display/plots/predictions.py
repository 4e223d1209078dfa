"""Observed against predicted responses."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from occam_pymc.arrays import Array
from occam_pymc.display.plots import canvas
from occam_pymc.display.plots.cells import MOST_CURVES, RESPONSE, Cells, pooled_cells
from occam_pymc.display.report import label
from occam_pymc.evidences.evidence import Evidence

MOST_NAMES = 20
INTERVAL: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}


def plot_predictions(
    evidences: Mapping[str, Evidence],
    var_name: str | None = None,
    x: Any = None,
    hue: Any = None,
    row: Any = None,
    prob: float = 0.9,
) -> Figure:
    """A panel for each model: markers are data, lines and bands the posterior predictive."""
    canvas.check_probability(prob)
    roles = {"x": x, "hue": hue, "row": row}
    cells = {name: pooled_cells(e, var_name, roles, prob) for name, e in evidences.items()}
    facets = [(name, *facet) for name in cells for facet in _facets(cells[name])]
    facets.sort(key=lambda facet: facet[1])
    canvas.check_panels(len(facets), "Give row= fewer levels, or plot one model")
    hues = list(dict.fromkeys(h for c in cells.values() if "hue" in c.names for h in _hues(c)))
    if len(hues) > MOST_CURVES:
        raise ValueError(f"hue= has {len(hues)} levels, and {MOST_CURVES} can be told apart.")
    columns = len(cells) if 1 < len(cells) <= 6 and len(facets) > len(cells) else 4
    is_alike = len({c.unit for c in cells.values()}) == 1
    figure, axes = canvas.panels(len(facets), (3.0, 2.6), columns, sharey=is_alike)
    for ax, (name, _, title, table) in zip(axes, facets, strict=True):
        curves = table.groupby("hue", observed=True) if "hue" in table else [(None, table)]
        for level, curve in curves:
            number = 0 if level is None else hues.index(level)
            if "x" not in table:
                curve = curve.sort_values("predicted")
                _curve(ax, curve, curve["predicted"].to_numpy(), number)
            elif table["x"].cat.ordered:
                _curve(ax, curve, _places(ax, curve["x"]), number)
            else:
                _bars(ax, curve, number, len(hues) if "hue" in table else 1)
        heading = [canvas.text(name, evidences[name].reliable), canvas.text(title)]
        ax.set_title("\n".join(filter(None, heading)))
        ax.set_xlabel(canvas.text(cells[name].names.get("x", "predicted")))
        if ax.get_subplotspec().is_first_col() or not is_alike:  # type: ignore[union-attr]
            ax.set_ylabel(canvas.text(cells[name].unit))
    entries: list[tuple[str, Artist]] = [
        ("observed", canvas.key(0, linestyle="none", color="0.4")),
        ("predicted", canvas.key(0, marker="none", color="0.4")),
        (f"{100 * prob:g}% interval", canvas.band("0.4")),
    ]
    factor = next((c.names["hue"] for c in cells.values() if "hue" in c.names), "")
    entries += [(canvas.text(_level(factor, h)), canvas.key(k)) for k, h in enumerate(hues)]
    canvas.legend(figure, entries, all(result.reliable for result in evidences.values()))
    return figure


def _hues(cells: Cells) -> list[Any]:
    return list(cells.table["hue"].cat.categories)


def _level(factor: str, level: Any) -> str:
    return f"{factor} = {label(level)}" if factor else label(level)


def _facets(cells: Cells) -> list[tuple[int, str, pd.DataFrame]]:
    roles = [role for role in ("row", RESPONSE) if role in cells.names]
    if not roles:
        return [(0, "", cells.table)]
    factors = [cells.names[role] for role in roles]
    return [
        (k, ", ".join(map(_level, factors, levels, strict=True)), table)
        for k, (levels, table) in enumerate(cells.table.groupby(roles, observed=True))
    ]


def _places(ax: Axes, x: pd.Series) -> Array:
    """Numbers stand at their values, and other levels at equal steps."""
    levels = x.cat.categories
    if x.cat.ordered and levels.dtype.kind in "iuf" and levels.is_monotonic_increasing:
        is_whole = levels.dtype.kind != "f"
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=is_whole, steps=[1, 2, 5, 10]))
        return x.to_numpy(dtype=float)
    canvas.name_columns(ax, [canvas.text(level) for level in levels], most=MOST_NAMES)
    return x.cat.codes.to_numpy()


def _curve(ax: Axes, cells: pd.DataFrame, places: Array, number: int) -> None:
    look = canvas.style(number, marker="none")
    if len(cells) > 1:
        ax.fill_between(places, cells["low"], cells["high"], color=look["color"], **INTERVAL)
        ax.plot(places, cells["predicted"], **look)
    else:
        ax.vlines(places, cells["low"], cells["high"], look["color"], alpha=0.2, linewidth=14)
        ax.plot(places, cells["predicted"], "_", color=look["color"], markersize=14)
    _observed(ax, cells, places, number)


def _bars(ax: Axes, cells: pd.DataFrame, number: int, n_series: int) -> None:
    """Levels without an order are not joined, and the series stand side by side."""
    colour, width = canvas.style(number)["color"], 0.7 / n_series
    places = _places(ax, cells["x"]) + width * (number - (n_series - 1) / 2)
    ax.bar(places, cells["high"] - cells["low"], width, cells["low"], color=colour, **INTERVAL)
    ax.use_sticky_edges = False
    ax.hlines(cells["predicted"], places - width / 2, places + width / 2, color=colour)
    _observed(ax, cells, places, number)


def _observed(ax: Axes, cells: pd.DataFrame, places: Array, number: int) -> None:
    canvas.points(ax, places, cells["observed"], True, number, size=5 if len(cells) < 50 else 2.5)
