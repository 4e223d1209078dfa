"""ArviZ and PyMC take our results as they are."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import occam_pymc as oc
from tests.storage.examples import QUICK

Y = np.random.default_rng(0).normal(0.5, 1, 30)


def normal(prior_sd):
    with pm.Model(coords={"trial": range(len(Y))}) as model:
        pm.Normal("y", pm.Normal("mu", 0, prior_sd), 1, observed=Y, dims="trial")
    return model


@pytest.fixture(scope="module", params=["live", "loaded"])
def result(request, tmp_path_factory):
    live = oc.compare({"wide": normal(1), "narrow": normal(0.05)}, **QUICK)
    live.to_netcdf(path := tmp_path_factory.mktemp("arviz") / "result.nc")
    return live if request.param == "live" else oc.load(path)


def test_summary_gives_the_conjugate_posterior(result):
    row = az.summary(result["wide"].idata, round_to="none").loc["mu"]
    assert [row["mean"], row["sd"]] == pytest.approx([Y.sum() / 31, 31**-0.5], abs=0.02)


def test_loo_gives_the_closed_form(result):
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 30, np.sqrt(1 + 1 / 30)).sum()
    assert az.loo(result["wide"].idata).elpd == pytest.approx(exact, abs=0.15)


def test_forest_and_compare_plots_draw(result):
    plots = [
        az.plot_forest(result["wide"].idata),
        az.plot_forest({name: e.idata for name, e in result.evidences.items()}),
        az.plot_compare(result.loo),
        az.plot_compare(result.waic),
    ]
    for plot in plots:
        assert any(ax.has_data() for ax in plot.viz["figure"].item().axes)


def test_predictive_checks_draw(result):
    idata = result["wide"].idata.copy()
    pm.sample_posterior_predictive(
        idata, normal(1), extend_inferencedata=True, random_seed=1, progressbar=False
    )
    assert float(idata["posterior_predictive"]["y"].mean()) == pytest.approx(Y.sum() / 31, abs=0.03)
    for check in (az.plot_ppc_dist, az.plot_ppc_interval, az.plot_ppc_tstat, az.plot_loo_pit):
        assert any(ax.has_data() for ax in check(idata).viz["figure"].item().axes)
