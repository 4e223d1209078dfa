import io
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.text import Text
from scipy import stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.display.plots import canvas
from occam_pymc.display.plots.catalogue import PLOTS
from occam_pymc.display.plots.cells import pooled_cells
from occam_pymc.storage.schema import RECORDS
from tests.display.doctored import comparison, reliable, unreliable
from tests.storage.examples import DIFFERENT, MAKERS, QUICK, SAME, example

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")
EVERY_PLOT = [(kind, plot) for kind in MAKERS for plot in PLOTS.get(RECORDS[kind].cls, ())]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def markers(ax):
    """The positions of the markers, series by series."""
    return [
        container.lines[0].get_xydata()
        for container in ax.containers
        if hasattr(container, "lines")
    ]


def fitted(distribution, observed, **coords):
    with pm.Model(coords=coords) as model:
        distribution(observed)
    return oc.evidence(model, **QUICK)


@pytest.mark.parametrize(("kind", "plot"), EVERY_PLOT)
def test_each_plot_keeps_names_as_text_and_flags_exactly_what_is_unreliable(kind, plot):
    assert not any("†" in text for text in texts(reliable(kind).plot(plot)))
    figure = unreliable(kind).plot(plot)
    assert "† unreliable" in texts(figure)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing := io.StringIO(), format="svg")
    # Matplotlib sets a formula letter by letter, without its dollars.
    is_named = kind != "evidence" and plot != "calibration"
    assert ("$rates$" in drawing.getvalue()) is is_named


def test_scores_stand_at_the_log_bayes_factors_and_unreliable_ones_are_hollow():
    ax = comparison({"b": -5.0, "a": -2.0, "c": -9.0}, unreliable=["c"]).plot().axes[0]
    assert [points.tolist() for points in markers(ax)] == [[[0, 0], [-3, 1]], [[-7, 2]]]
    assert [c.lines[0].get_fillstyle() for c in ax.containers] == ["full", "none"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c †"]


def test_the_waic_panel_agrees_with_arviz():
    result = example("comparison")
    expected = result.waic.loc[result.table.index, "elpd"]
    assert markers(result.plot().axes[2])[0][:, 0] == pytest.approx(expected - expected.max())


def test_a_model_without_loo_is_marked_and_not_drawn_at_zero():
    with pm.Model() as hidden:
        pm.Potential("likelihood", -(pm.Normal("x") ** 2))
    figure = oc.compare({"hidden": hidden, "seen": example("evidence")}, **QUICK).plot()
    assert texts(figure).count("not available") == 2
    assert len(markers(figure.axes[1])[0]) == 1


def test_twelve_series_differ_without_colour():
    assert len({canvas.style(k)["marker"] for k in range(12)}) == 12


def test_predictions_match_the_beta_binomial():
    table = pooled_cells(example("evidence"), None, {}, 0.9).table
    exact = stats.betabinom(20, [5, 16], [17, 6])
    assert table["observed"].tolist() == [0.2, 0.75]
    assert table["predicted"].to_numpy() == pytest.approx(exact.mean() / 20, abs=0.015)
    for column, share in (("low", 0.05), ("high", 0.95)):
        assert 20 * table[column].to_numpy() == pytest.approx(exact.ppf(share), abs=1.001)


def test_a_factorial_design_has_the_longer_factor_on_x_and_a_curve_for_each_other_level():
    counts = np.array([[1, 4], [5, 13], [9, 19]])
    figure = oc.evidence(om.lim(counts, trials=20, factors=["cue", "context"]), **QUICK).plot(
        "predictions"
    )
    assert figure.axes[0].get_xlabel() == "cue"
    assert np.array([curve[:, 1] for curve in markers(figure.axes[0])]) == pytest.approx(
        counts.T / 20
    )
    assert {"context = 0", "context = 1"} <= set(texts(figure))


def test_cells_pool_by_trials_and_skip_those_without_any():
    trials = np.array([[10, 0], [30, 5]])
    result = fitted(
        lambda y: pm.Binomial("y", trials, pm.Uniform("p"), observed=y, dims=("who", "level")),
        [[1, 0], [15, 4]],
        who=["a", "b"],
        level=["low", "high"],
    )
    table = pooled_cells(result, None, {"x": "level"}, 0.9).table
    assert table.set_index("x")["observed"].to_dict() == {"low": 16 / 40, "high": 4 / 5}
    assert len(result.plot("predictions", x="level", row="who").axes) == 2


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_trials_are_pooled_by_a_column_in_its_own_order_without_the_missing_ones():
    size = pd.Series(pd.Categorical(["big", "small"] * 3, ["small", "big"]), name="size")
    values = np.array([1, 2, 3, np.nan, 8, 4])
    result = fitted(lambda y: pm.Normal("y", pm.Normal("mu", 0, 5), 2, observed=y), values)
    ax = result.plot("predictions", x=size).axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["small", "big"]
    assert markers(ax)[0][:, 1].tolist() == [3, 4]


def test_categorical_responses_get_a_panel_each():
    choices = [0] * 10 + [1] * 20 + [2] * 30
    result = fitted(
        lambda y: pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=y), choices
    )
    axes = result.plot("predictions", x=np.zeros(60)).axes
    assert [markers(ax)[0][0, 1] for ax in axes] == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert [len(markers(ax)[0]) for ax in result.plot("predictions").axes] == [20] * 3


@pytest.mark.parametrize("labels", [[("a", 1), ("b", 2)], pd.date_range("2020", periods=2)])
def test_labels_may_be_tuples_or_dates(labels):
    result = fitted(
        lambda y: pm.Normal("y", pm.Normal("mu"), observed=y, dims="d"), [1, 2], d=labels
    )
    assert markers(result.plot("predictions").axes[0])[0][:, 1].tolist() == [1, 2]


def test_a_likelihood_that_cannot_be_simulated_says_so():
    def density_only(y):
        pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -((y - mu) ** 2) / 2, observed=y)

    with pytest.raises(oc.ModelError, match="cannot simulate 'y'"):
        fitted(density_only, [0.1, 0.4]).plot("predictions")


def test_prior_and_posterior_densities_match_the_conjugate_ones():
    ax = example("comparison")[SAME].plot("prior_posterior").axes[0]
    prior, posterior = (patch.get_data() for patch in ax.patches if patch.get_fill())
    assert prior.values.mean() == pytest.approx(1, abs=0.02)
    exact = np.diff(stats.beta(20, 22).cdf(posterior.edges))
    assert np.cumsum(posterior.values * np.diff(posterior.edges)) == pytest.approx(
        np.cumsum(exact), abs=0.06
    )


def test_the_prior_that_is_drawn_is_the_restricted_one():
    with pm.Model() as model:
        x = pm.Normal("x", shape=2, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", x, observed=[0.0, 1.0])
    bars = oc.evidence(model, **QUICK).plot("prior_posterior").axes[0].patches
    larger = stats.norm.ppf(np.sqrt([0.05, 0.95]))
    assert bars[1].get_bbox().intervaly == pytest.approx(larger, abs=0.1)


def test_a_loaded_result_plots_what_it_stored_and_explains_the_rest(tmp_path):
    example("evidence").to_netcdf(tmp_path / "evidence.nc")
    loaded = oc.load(tmp_path / "evidence.nc")
    for plot in ("predictions", "prior_posterior"):
        with pytest.raises(ValueError, match="no longer has it"):
            loaded.plot(plot)
    loaded.idata["prior"] = loaded.idata["posterior"].to_dataset()
    loaded.idata["posterior_predictive"] = loaded.idata["log_likelihood"].to_dataset() * 0 + 5
    assert pooled_cells(loaded, None, {}, 0.9).table["predicted"].tolist() == [0.25, 0.25]
    assert loaded.plot("prior_posterior").axes


def test_convergence_falls_back_on_the_estimators():
    result = example("evidence")
    ax = replace(result, running=result.running.iloc[:0]).plot().axes[0]
    assert markers(ax)[0][:, 1].tolist() == result.estimates["log_evidence"].tolist()


def test_groups_are_sorted_and_keep_their_names():
    ax = example("group_comparison").plot(reference=DIFFERENT).axes[0]
    counts = np.array([[9, 10], [3, 12], [4, 15]])
    pooled = counts.sum(axis=1)
    same = stats.hypergeom.logpmf(counts[:, 0], 40, 20, pooled) - np.log(41)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["b", "c", "a"]
    assert markers(ax)[0][:, 1] == pytest.approx(-2 * np.log(21) - same, abs=0.1)


def test_confusion_has_generators_in_rows():
    result = example("recovery")
    image = result.plot(criterion="sse").axes[0].images[0].get_array()
    assert image.sum(axis=1).tolist() == [1, 1]
    assert (image[:, 1] > 0.5).all()  # Least squares prefers the model with more freedom.


def test_mimicry_counts_every_data_set_on_the_side_of_its_winner():
    result = example("recovery")
    ax = result.plot("mimicry", a=DIFFERENT).axes[0]
    bars = [patch.get_data() for patch in ax.patches if patch.get_fill()]
    wins = [counts[edges[:-1] >= 0].sum() for counts, edges, _ in bars]
    assert wins == (8 * result.confusion()[DIFFERENT]).tolist()


@pytest.mark.parametrize(
    ("kind", "arguments", "error", "message"),
    [
        ("comparison", {"kind": "forest"}, ValueError, "It has 'scores'"),
        ("comparison", {"colour": 1}, TypeError, "no option 'colour'"),
        ("best_fit", {}, TypeError, "has no plot"),
        ("evidence", {"kind": "predictions", "x": "day"}, ValueError, "условие"),
        ("evidence", {"kind": "predictions", "var_name": "y"}, ValueError, "hits"),
        ("evidence", {"kind": "predictions", "prob": 90}, ValueError, "between 0 and 1"),
        ("evidence", {"kind": "prior_posterior", "var_names": "p"}, ValueError, "θ rate"),
        ("sensitivity", {"x": "scale"}, ValueError, "shape"),
        ("recovery", {"kind": "mimicry", "a": SAME, "b": SAME}, ValueError, "two different"),
    ],
)
def test_bad_arguments_name_the_choices(kind, arguments, error, message):
    with pytest.raises(error, match=message):
        example(kind).plot(**arguments)


@pytest.mark.parametrize(
    ("labels", "x", "is_joined"),
    [
        (["cat", "dog", "emu"], None, False),
        ([1, 2, 3], None, False),
        ([1, 2, 3], "d", True),
        ([1, 3, 9], None, True),
        (pd.date_range("2020", periods=3), None, True),
        ([1, 3, 9], pd.Categorical([1, 3, 9]), False),
        ([1, 3, 9], pd.Categorical(["a", "b", "c"], ordered=True), True),
    ],
)
def test_only_levels_with_an_order_are_joined(labels, x, is_joined):
    result = fitted(
        lambda y: pm.Normal("y", pm.Normal("mu"), observed=y, dims="d"), [1, 3, 2], d=labels
    )
    ax = result.plot("predictions", x=x).axes[0]
    assert any(line.get_linestyle() != "None" for line in ax.lines) is is_joined
    assert markers(ax)[0][:, 1].tolist() == [1, 3, 2]


def test_an_unreliable_run_has_no_band_and_is_not_magnified():
    assert example("evidence").plot().axes[0].collections
    ax = unreliable("evidence").plot().axes[0]
    assert not ax.collections
    assert np.ptp(ax.get_ylim()) >= 1


@pytest.mark.parametrize("plot", ["groups", "probabilities"])
def test_groups_too_many_to_name_get_no_numbers_that_look_like_ids(plot, monkeypatch):
    monkeypatch.setattr(canvas, "MOST_TICKS", 2)
    ax = example("group_comparison").plot(plot).axes[0]
    assert not ax.get_xticklabels()
    assert ax.get_xlabel().startswith("who (3 in all)")
