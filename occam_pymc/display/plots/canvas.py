"""What all plots share: figures, styles that survive greyscale, and names that stay text."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from occam_pymc.display.numbers import UNRELIABLE, flagged
from occam_pymc.display.paper import latex_text
from occam_pymc.display.report import label

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#000000", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
MARKERS = "os^DvP<X>ph*"
DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 0}
LONGEST_LINE = 28
MOST_TICKS = 30
MOST_PANELS = 60


class ResultFigure(Figure):
    """A figure that a notebook shows once, although it is also the value of the cell."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if "inline" in mpl.get_backend():
            plt.close(self)
        return {}


def panels(
    count: int, size: tuple[float, float], columns: int = 4, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes of `size` inches each, in rows of at most `columns`."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = plt.figure(
        figsize=(max(size[0] * columns + 0.8, 5.5), size[1] * rows + 0.8),
        layout="constrained",
        FigureClass=ResultFigure,
    )
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for position in range(count, len(axes)):
        axes[position - columns].tick_params(labelbottom=True)
        axes[position].remove()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def text(name: object, reliable: bool = True) -> str:
    """A name that Matplotlib will not read as a formula."""
    lines = textwrap.wrap(
        flagged(label(name) or "unreliable" * (not reliable), reliable), LONGEST_LINE
    )
    if mpl.rcParams["text.usetex"]:
        return "\n".join(map(latex_text, lines))
    return "\n".join(lines).replace("$", r"\$")


def versus(first: str, second: str, reliable: bool = True) -> str:
    is_short = len(f"{first} over {second}") <= LONGEST_LINE
    return f"{text(first)}{' ' if is_short else '\n'}over {text(second, reliable)}"


def style(number: int, **changes: Any) -> dict[str, Any]:
    """The colour, marker and dashes of one series."""
    colour = COLOURS[number % len(COLOURS)]
    return {
        "color": mpl.rcParams["text.color"] if colour == "#000000" else colour,
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number % len(DASHES)],
    } | changes


def points(
    ax: Axes, x: Any, y: Any, reliable: Any, number: int = 0, size: float = 6, **errors: Any
) -> None:
    """Markers with `xerr` or `yerr`. Those of unreliable values are hollow."""
    x, y, reliable = np.broadcast_arrays(np.asarray(x), np.asarray(y), np.asarray(reliable, bool))
    look = style(number, linestyle="none", elinewidth=max(size / 5, 0.5))
    for chosen, fill, width in ((reliable, "full", size), (~reliable, "none", max(size, 7))):
        if (chosen := chosen & np.isfinite(x) & np.isfinite(y)).any():
            bars: Any = {side: np.asarray(error)[..., chosen] for side, error in errors.items()}
            ax.errorbar(x[chosen], y[chosen], fillstyle=fill, markersize=width, **look, **bars)


def off_the_scale(ax: Axes, x: Any, y: Any) -> None:
    """Arrowheads at the edge for infinite values, which a zero evidence gives."""
    for value, edge, marker in ((np.inf, 1, "^"), (-np.inf, 0, "v")):
        if len(places := np.asarray(x)[np.asarray(y) == value]):
            look: Any = {
                "transform": ax.get_xaxis_transform(),
                "clip_on": False,
                "fillstyle": "none",
            }
            ax.plot(places, [edge] * len(places), marker, color=COLOURS[4], **look)


def band(colour: str, alpha: float = 0.25) -> Patch:
    return Patch(color=colour, alpha=alpha, linewidth=0)


def key(number: int, **changes: Any) -> Line2D:
    return Line2D([], [], **style(number, **changes))


def legend(
    figure: Figure,
    entries: Iterable[tuple[str, Artist]] = (),
    reliable: bool = True,
    title: str | None = None,
) -> None:
    """A legend beside the axes, which explains the flag if anything is unreliable."""
    entries = list(entries)
    if not reliable:
        hollow = key(0, linestyle="none", fillstyle="none", color="0.4")
        entries.append((f"{UNRELIABLE} unreliable", hollow))
    if entries:
        names, handles = zip(*entries, strict=True)
        width, height = figure.get_size_inches()
        columns = math.ceil(len(entries) / (3.6 * height))
        longest = max(len(line) for name in names for line in name.splitlines() or [""])
        figure.set_size_inches(width + columns * (0.7 + 0.075 * longest), height)
        place: Any = "outside right center"
        figure.legend(handles, names, loc=place, frameon=False, title=title, ncols=columns)


def name_rows(
    ax: Axes, names: Iterable[object], reliable: Iterable[bool], grid: bool = True
) -> None:
    """Put one name on each whole number of the y axis, from the top down."""
    labels = list(map(text, names, reliable, strict=True))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(False)
    if grid:
        ax.grid(axis="y", color="0.5", alpha=0.2, linewidth=0.6)


def name_columns(ax: Axes, names: Sequence[str], most: int = MOST_TICKS) -> None:
    """Put names along the x axis, thinned and turned as far as they need."""
    step = math.ceil(len(names) / most)
    shown = names[::step]
    ax.set_xticks(range(0, len(names), step), shown)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    if len(shown) * (max(map(len, shown)) + 1) * 0.08 > inches:
        plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")


def row_height(names: Iterable[object]) -> float:
    """The inches that `name_rows` needs."""
    lines = [text(name).count("\n") + 1 for name in names]
    return 0.7 + len(lines) * (0.16 + 0.15 * max(lines))


def check_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob is {prob!r}. Pass a number between 0 and 1, such as 0.9.")


def check_panels(count: int, cure: str) -> None:
    if count > MOST_PANELS:
        raise ValueError(f"That makes {count:,} panels, and the limit is {MOST_PANELS}. {cure}.")
