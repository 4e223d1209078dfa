"""Prior against posterior: how much of its prior each model had to give up."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from occam_pymc.arrays import Array
from occam_pymc.display.plots import canvas
from occam_pymc.display.plots.draws import prior_values, stored_draws
from occam_pymc.evidences.evidence import Evidence

N_BINS = 30
WIDEST_VIEW = 12  # In posterior widths, to each side: beyond it a vague prior hides the posterior.
PRIOR, POSTERIOR = "0.8", canvas.COLOURS[0]


def plot_prior_posterior(
    evidences: Mapping[str, Evidence],
    var_names: str | Sequence[str] | None = None,
    prob: float = 0.9,
) -> Figure:
    """A panel for each model and variable: densities for a scalar, intervals for an array."""
    canvas.check_probability(prob)
    chosen = _chosen(evidences, [var_names] if isinstance(var_names, str) else var_names)
    counts = [len(names) for names in chosen.values()]
    canvas.check_panels(sum(counts), "Name fewer variables with var_names=")
    priors = {model: prior_values(evidences[model], names) for model, names in chosen.items()}
    columns = counts[0] if len(set(counts)) == 1 and 1 < counts[0] <= 5 >= len(counts) else 4
    figure, axes = canvas.panels(sum(counts), (3.0, 2.2), columns)
    pairs = [(model, name) for model, names in chosen.items() for name in names]
    for ax, (model, name) in zip(axes, pairs, strict=True):
        result = evidences[model]
        prior, posterior = priors[model][name], stored_draws(result, "posterior", name)
        if posterior[0].size == 1:
            _densities(ax, prior.ravel(), posterior.ravel())
            ax.set(xlabel=canvas.text(name), ylabel="density")
        else:
            _intervals(ax, prior, posterior, prob)
            _name_elements(ax, result.idata["posterior"].data_vars[name])
            ax.set_ylabel(f"{canvas.text(name)}\n({100 * prob:g}% interval)")
        ax.set_title(canvas.text(model, result.reliable))
    entries = [("prior", canvas.band(PRIOR, 1)), ("posterior", canvas.band(POSTERIOR, 0.85))]
    canvas.legend(figure, entries, all(result.reliable for result in evidences.values()))
    return figure


def _chosen(evidences: Mapping[str, Evidence], wanted: Sequence[str] | None) -> dict[str, list]:
    known = {model: list(e.idata["posterior"].data_vars) for model, e in evidences.items()}
    everything = list(dict.fromkeys(itertools.chain(*known.values())))
    if unknown := [name for name in wanted or () if name not in everything]:
        raise ValueError(f"There is no variable {unknown[0]!r}. Use some of {everything}.")
    chosen = {}
    for model, result in evidences.items():
        parameters = result.idata.children.get("log_prior", ())
        if names := [name for name in known[model] if name in (wanted or parameters)]:
            chosen[model] = names
    if not chosen:
        raise ValueError("There are no parameters to draw.")
    return chosen


def _view(prior: Array, posterior: Array) -> tuple[float, float]:
    low, high = np.quantile(posterior[np.isfinite(posterior)].astype(float), [0.002, 0.998])
    first, last = np.quantile(prior[np.isfinite(prior)].astype(float), [0.01, 0.99])
    reach = WIDEST_VIEW * (high - low) or np.inf
    return max(min(low, first), low - reach), min(max(high, last), high + reach)


def _densities(ax: Axes, prior: Array, posterior: Array) -> None:
    for draws, colour in ((prior, PRIOR), (posterior, POSTERIOR)):
        low, high = _view(draws, posterior)
        if draws.dtype.kind in "biu":
            step = np.ceil((high - low + 1) / N_BINS)
            edges = np.arange(np.floor(low) - 0.5, high + step + 0.5, step)
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        else:
            edges = np.histogram_bin_edges([low, high], N_BINS)
        # Over all draws, so that the heights stay true where the view cuts the tails off.
        heights = np.histogram(draws.astype(float), edges)[0] / len(draws) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=colour, alpha=0.85)
        if draws is prior:  # So that it still shows behind the posterior.
            ax.stairs(heights, edges, baseline=None, color="0.4", linewidth=0.8, zorder=3)


def _intervals(ax: Axes, prior: Array, posterior: Array, prob: float) -> None:
    places, shares = np.arange(posterior[0].size), [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    before, after = (
        np.quantile(draws.reshape(len(draws), -1).astype(float), shares, axis=0)
        for draws in (prior, posterior)
    )
    width = 0.6 if len(places) <= 40 else 1.0
    ax.bar(places, before[2] - before[0], width, before[0], color=PRIOR)
    ax.use_sticky_edges = False
    size = float(np.clip(120 / len(places), 1, 5))
    canvas.points(ax, places, after[1], True, size=size, yerr=np.diff(after, axis=0))


def _name_elements(ax: Axes, variable: xr.DataArray) -> None:
    dims = [dim for dim in variable.dims if dim not in ("chain", "draw")]
    labels = itertools.product(*(variable[dim].to_numpy().tolist() for dim in dims))
    canvas.name_columns(ax, [canvas.text(element) for element in labels], most=10)
    ax.set_xlabel(canvas.text(tuple(dims)))
