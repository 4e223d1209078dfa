"""LOO where the weights look flat, because no draw has been where the observation rules out."""

import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.logprob.abstract import MeasurableOp, _logprob
from pytensor.compile.builders import OpFromGraph
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp

import occam_pymc as oc
from occam_pymc.comparison.predictive import scores
from tests.truth.integrals import gauss
from tests.truth.mirrors import separate_components


def compared(model, **options):
    return oc.compare({"m": model}, random_seed=0, progressbar=False, **options)


def loo_on_a_grid(log_terms, log_weights):
    """From each observation's log likelihood at the nodes of a rule, `(observations, nodes)`."""
    rest = [
        log_weights + np.delete(log_terms, k, axis=0).sum(axis=0) for k in range(len(log_terms))
    ]
    return logsumexp(log_weights + log_terms.sum(axis=0)) - logsumexp(rest, axis=1)


def two_classes(gap, n=40):
    rng = np.random.default_rng(7)
    return np.r_[rng.normal(0, 1, n * 5 // 8), rng.normal(gap, 1, n * 3 // 8)]


def mixture_loo(y, sd=1.0):
    (w, w_weights), (u, u_weights) = gauss(0, 1, 4), gauss(-5, 15, 32)
    off, on = (stats.norm.logpdf(y[:, None, None], mean, sd) for mean in (0, u))
    terms = np.logaddexp(np.log1p(-w)[:, None] + off, np.log(w)[:, None] + on)
    weights = w_weights[:, None] + u_weights + stats.norm.logpdf(u, 0, 3)
    return loo_on_a_grid(terms.reshape(len(y), -1), weights.ravel())


@pytest.mark.parametrize("gap", [3, 9])
@pytest.mark.parametrize("kind", ["Bernoulli", "Categorical"])
def test_an_indicator_for_each_observation_is_summed_out(kind, gap):
    y = two_classes(gap)
    with pm.Model() as model:
        w, u = pm.Uniform("w"), pm.Normal("u", 0, 3)
        if kind == "Bernoulli":
            mean = pm.Bernoulli("z", w, shape=40) * u
        else:
            mean = pt.stack([0.0, u])[pm.Categorical("z", pt.stack([1 - w, w]), shape=40)]
        pm.Normal("y", mean, 1, observed=y)
    result = compared(model)
    row, exact = result.table.loc["m"], mixture_loo(y)
    assert row["loo_reliable"]
    assert row["elpd_loo"] == pytest.approx(exact.sum(), abs=0.25)
    np.testing.assert_allclose(result.pointwise["m"]["elpd_loo"], exact, atol=0.08)
    assert not row["waic_reliable"]  # It takes each indicator as known.


def test_an_indicator_behind_an_observations_own_mean_is_summed_out():
    y = two_classes(9, 8)
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Uniform("w"), shape=8)
        pm.Normal("y", pm.Normal("x", z * pm.Normal("u", 0, 3), 0.3), 1, observed=y)
    table = compared(model).pointwise["m"]
    assert table["reliable"].all()
    np.testing.assert_allclose(table["elpd_loo"], mixture_loo(y, np.hypot(1, 0.3)), atol=0.1)


def test_an_observation_that_alone_places_a_change_point_is_refitted():
    k = np.array([2, 1, 3, 2, 40, 38, 45, 41])

    def log_evidence(kept):
        def part(x):
            n, total = len(x), x.sum()
            return gammaln(total + 1) - (total + 1) * np.log(n + 0.05) - gammaln(x + 1).sum()

        t = np.arange(8)
        return logsumexp([part(k[kept & (t < s)]) + part(k[kept & (t >= s)]) for s in t])

    with pm.Model() as model:
        a, b = pm.Exponential("a", 0.05), pm.Exponential("b", 0.05)
        pm.Poisson("y", pt.where(np.arange(8) < pm.DiscreteUniform("s", 0, 7), a, b), observed=k)
    exact = [log_evidence(k >= 0) - log_evidence(np.arange(8) != i) for i in range(8)]
    table = compared(model).pointwise["m"]
    assert table["reliable"].all()
    np.testing.assert_allclose(table["elpd_loo"], exact, atol=0.1)


def test_hidden_states_that_depend_on_each_other_are_right():
    y = np.array([4, 4.2, 3.7, -4, -3.4, -4.3])
    paths = np.array(list(itertools.product([0, 1], repeat=6)))
    moves = (np.diff(paths) != 0).sum(axis=1)
    terms = stats.norm.logpdf(y[:, None], 8 * paths.T - 4)
    with pm.Model() as model:
        stay, states = pm.Uniform("stay"), [pm.Bernoulli("z0", 0.5)]
        for t in range(1, 6):
            states.append(pm.Bernoulli(f"z{t}", pt.where(states[-1], stay, 1 - stay)))
        pm.Normal("y", 8 * pt.stack(states) - 4, observed=y)
    table = compared(model).pointwise["m"]
    assert table["reliable"].all()
    exact = loo_on_a_grid(terms, betaln(6 - moves, moves + 1))
    np.testing.assert_allclose(table["elpd_loo"], exact, atol=0.1)


def test_an_observation_that_alone_tells_two_modes_apart_is_refitted():
    y, powers = np.array([4.1, 3.9, 4.0, 4.05, 2.0]), np.array([2, 2, 2, 2, 1])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 2) ** powers, 0.3, observed=y)
    a, weights = gauss(-4, 4, 128)
    terms = stats.norm.logpdf(y[:, None], a ** powers[:, None], 0.3)
    exact = loo_on_a_grid(terms, weights + stats.norm.logpdf(a, 0, 2))
    np.testing.assert_allclose(compared(model).pointwise["m"]["elpd_loo"], exact, atol=0.08)


RT = np.r_[0.35 + np.random.default_rng(3).wald(0.4, 1, 150), 0.15]


def shifted_wald():
    with pm.Model(coords={"trial": range(1, 152)}) as model:
        t0, mean = pm.Uniform("t0", 0, 1), pm.Uniform("mean", 0, 2)
        pm.Wald("rt", mu=mean, lam=1.0, alpha=t0, observed=RT, dims="trial")
    return model


def test_the_fastest_trial_is_right_and_its_waic_is_flagged():
    t0, t0_weights = np.concatenate([gauss(0, 0.15, 8), gauss(0.15, RT[:-1].min(), 8)], axis=1)
    mean, mean_weights = gauss(0, 2, 16)
    terms = stats.invgauss.logpdf(RT[:, None, None] - t0[:, None], mean).reshape(151, -1)
    exact = loo_on_a_grid(terms, np.add.outer(t0_weights, mean_weights).ravel())
    result = compared(shifted_wald())
    row = result.table.loc["m"]
    assert row["loo_reliable"]
    assert row["elpd_loo"] == pytest.approx(exact.sum(), abs=0.3)
    assert row["elpd_waic"] > exact.sum() + 10
    assert not row["waic_reliable"]
    assert "WAIC is unreliable" in result.warnings[-1]
    assert f"{row['elpd_waic']:.1f} †" in str(result)


def test_a_trial_that_cannot_be_refitted_is_named(monkeypatch):
    monkeypatch.setattr(scores, "MAX_REFITS", 0)
    assert "rt[151] = 0.15" in compared(shifted_wald()).warnings[0]


@pytest.mark.parametrize("spread", ["evenly", "into the first"])
def test_a_joint_density_in_the_shape_of_its_data_has_no_loo(spread):
    def logp(value, mu):
        shares = np.full(4, 0.25) if spread == "evenly" else np.eye(4)[0]
        return pm.logp(pm.MvNormal.dist(mu * np.ones(4), np.eye(4) + 1), value) * shares

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), logp=logp, observed=[0.3, 1.2, -0.4, 2.0])
    result = compared(model)
    assert np.isnan(result.table.loc["m", ["elpd_loo", "elpd_waic"]].astype(float)).all()
    assert "is joint with" in result.warnings[0]


def test_few_correlated_draws_get_arvizs_efficiency_and_limit():
    y, rng = np.array([-0.5, 0.1, 0.4, 0.9, 1.1, 4.5]), np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=y)
    chains = rng.normal(size=(4, 250))
    for t in range(1, 250):
        chains[:, t] = 0.7 * chains[:, t - 1] + np.sqrt(0.51) * chains[:, t]
    posterior = xr.Dataset({"mu": (("chain", "draw"), y.sum() / 7 + chains / np.sqrt(7))})
    evidence = oc.evidence(
        model, idata=xr.DataTree.from_dict({"posterior": posterior}), random_seed=0
    )
    theirs = az.loo(evidence.idata, pointwise=True)
    ours = compared(evidence).pointwise["m"]
    np.testing.assert_allclose(ours["pareto_k"], theirs.pareto_k)
    assert scores.good_k(1000) == pytest.approx(theirs.good_k)
    assert theirs.good_k < 0.7


def test_a_density_of_two_variables_in_the_term_of_one_has_no_loo():
    """This is what summing out a parameter that they share leaves, as pymc-extras does it."""

    class Together(OpFromGraph, MeasurableOp):
        pass

    @_logprob.register(Together)
    def _(op, values, mu, *rngs, **kwargs):
        joint = sum(pm.logp(pm.Normal.dist(mu), value).sum() for value in values)
        return joint, pt.constant(0.0)

    with pm.Model() as model:
        mu, inner = pm.Normal("mu"), pt.dscalar()
        rngs = [pt.random.rng() for _ in range(2)]
        draws = [pt.random.normal(inner, size=3, rng=rng, return_next_rng=True)[1] for rng in rngs]
        outputs = Together([inner, *rngs], draws)(mu, *(pt.random.shared_rng(seed=0) for _ in rngs))
        for name, output in zip("uv", outputs, strict=True):
            model.register_rv(output, name, observed=np.array([0.1, 0.5, -0.3]))
    result = compared(model)
    assert np.isnan(result.table.loc["m", "elpd_loo"])
    assert "is joint with" in result.warnings[0]


def test_a_continuous_change_point_is_not_taken_for_one_observations_own():
    y, t = np.array([0.1, -0.3, 0.2, 9.1, 8.8, 9.3]), np.arange(6) / 10
    with pm.Model() as model:
        pm.Normal("y", 9.0 * (t > pm.Uniform("c", -0.1, 0.6)), observed=y)
    terms = stats.norm.logpdf(y[:, None], 9.0 * (t[:, None] > np.arange(-0.05, 0.6, 0.1)))
    table = compared(model).pointwise["m"]
    np.testing.assert_allclose(table["elpd_loo"], loo_on_a_grid(terms, np.zeros(7)), atol=0.08)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_indicator_whose_values_are_equally_likely_is_summed_out(classes):
    y = np.random.default_rng(0).normal(8 * (np.arange(9) % classes))
    with pm.Model() as model:
        z = pm.DiscreteUniform("z", 0, classes - 1, shape=9)
        pm.Normal("y", 8 * z + pm.Normal("u"), observed=y)
    u, weights = gauss(-4, 4)
    terms = stats.norm.logpdf(y[:, None, None], 8 * np.arange(classes)[:, None] + u)
    exact = loo_on_a_grid(logsumexp(terms, axis=1, b=1 / classes), weights + stats.norm.logpdf(u))
    np.testing.assert_allclose(compared(model).pointwise["m"]["elpd_loo"], exact, atol=0.05)


def test_each_participants_continuous_change_point_is_right():
    t, changes = np.arange(10), np.array([2.5, 6.5, 4.5, 3.5])
    y = np.random.default_rng(0).normal(9.0 * (t > changes[:, None]))
    with pm.Model() as model:
        pm.Normal("y", 9.0 * (t > pm.Uniform("c", -1, 10, shape=4)[:, None]), observed=y)
    means = 9.0 * (t[:, None] > np.arange(-0.5, 10))
    exact = [loo_on_a_grid(stats.norm.logpdf(row[:, None], means), np.zeros(11)) for row in y]
    np.testing.assert_allclose(
        compared(model).pointwise["m"]["elpd_loo"], np.ravel(exact), atol=0.1
    )


def test_switches_that_must_move_in_pairs_are_right():
    y = np.array([0.1, -0.3, 8.2, 7.6, 8.1, 0.4])
    with pm.Model() as model:
        pm.Normal("y", 8.0 * (pt.cumsum(pm.Bernoulli("z", 0.3, shape=6)) % 2), observed=y)
    paths = np.array(list(itertools.product([0, 1], repeat=6))).T
    terms = stats.norm.logpdf(y[:, None], 8 * (paths.cumsum(axis=0) % 2))
    exact = loo_on_a_grid(terms, stats.bernoulli.logpmf(paths, 0.3).sum(axis=0))
    np.testing.assert_allclose(compared(model).pointwise["m"]["elpd_loo"], exact, atol=0.1)


def test_refits_keep_mirror_modes():
    model = separate_components(2, per_component=3).model
    y = model.rvs_to_values[model["y"]].data
    (w, w_weights), (mu, mu_weights) = gauss(0, 1, 2), gauss(-3, 3, 8)
    each = stats.norm.logpdf(y[:, None], mu, 0.2)
    first, second = np.log(w)[:, None, None], np.log1p(-w)[:, None, None]
    terms = np.logaddexp(first + each[:, None, :, None], second + each[:, None, None, :])
    prior = mu_weights + stats.norm.logpdf(mu, 0, 3)
    weights = w_weights[:, None, None] + np.add.outer(prior, prior)
    table = compared(model).pointwise["m"]
    refitted, exact = table["refitted"], loo_on_a_grid(terms.reshape(6, -1), weights.ravel())
    assert refitted.any()
    np.testing.assert_allclose(table["elpd_loo"][refitted], exact[refitted], atol=0.08)
