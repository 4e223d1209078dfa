"""Finding a hierarchy's blocks, and integrating them out."""

import re
from functools import partialmethod
from threading import get_ident

import arviz as az
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import occam_pymc as oc
from occam_pymc import threads
from occam_pymc.batching.program import Run
from occam_pymc.evidences import progress
from occam_pymc.inference import stacks
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.proposals.block_adaptation import adapt_blocks
from occam_pymc.inference.proposals.block_fitting import fit_block_mixtures
from occam_pymc.inference.proposals.block_mixtures import Cavity
from occam_pymc.inference.structure.centring import centring_for
from occam_pymc.inference.structure.hierarchy import find_hierarchy
from occam_pymc.reading import compile_model
from occam_pymc.reading.protocol import Target
from tests.test_evidences import assert_right
from tests.truth import learning, unseen
from tests.truth.groups import exact, participants
from tests.truth.integrals import gaussian

SCORES = np.random.default_rng(0).normal(np.linspace(-2, 2, 20)[:, None], 1, (20, 2))
EAGER = {"__init__": partialmethod(progress.tqdm.__init__, mininterval=0, miniters=0)}
WHO = np.repeat(np.arange(20), 2)


def scores_model(effects, noise=lambda: 1):
    with pm.Model() as model:
        pm.Normal("y", effects().flatten(), noise(), observed=SCORES.ravel())
    return model


def hierarchy_of(model):
    with np.errstate(all="ignore"):
        meter = Meter(compile_model(model).target(), np.inf)
        return find_hierarchy(meter, None, np.random.default_rng(0))


def factor():
    return pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist())[0]


FORMS = {
    "centred": lambda: pm.Normal("x", pm.Normal("mu"), pm.HalfNormal("sd"), shape=20)[WHO],
    "offsets": lambda: (pm.Normal("mu") + pm.HalfNormal("sd") * pm.Normal("z", shape=20))[WHO],
    "by trial": lambda: pm.Normal("mu") + pm.HalfNormal("sd") * pm.Normal("z", shape=20)[WHO],
    "MvNormal": lambda: pm.MvNormal("x", pm.Normal("mu", shape=2), chol=factor(), shape=(20, 2)),
    "factor": lambda: pm.Normal("mu", shape=2) + pm.Normal("z", shape=(20, 2)) @ factor().T,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_participants_likelihood_is_reused_however_the_effects_are_written(form):
    hierarchy = hierarchy_of(scores_model(FORMS[form]))
    assert len(hierarchy.blocks) == 20
    assert hierarchy.can_pool


def test_a_parameter_that_the_likelihood_reads_is_shared():
    hierarchy = hierarchy_of(scores_model(FORMS["offsets"], lambda: pm.HalfNormal("noise")))
    assert hierarchy.shared == (2,)


def test_participants_whom_a_threshold_ties_together_are_no_blocks():
    def tied():
        x = pm.Normal("x", 0, 2, shape=20)
        return (x + (x[::-1] > 1))[WHO]

    assert hierarchy_of(scores_model(tied)) is None


def test_a_tie_that_only_the_posterior_reaches_fails_the_check_on_structure():
    with pm.Model() as model:
        x = pm.Normal("x", shape=14)
        pm.Normal("y", x + pm.math.maximum(x[::-1] - 6, 0), 0.1, observed=np.full(14, 9.0))
    result = oc.evidence(model, random_seed=0)
    assert "independent blocks" in result.plans["outcome"].iloc[0]
    assert not result.plans["used"].iloc[0]


@pytest.mark.parametrize(
    "case",
    [
        ("hits", "offsets", 40, 0.0),
        ("times", "two spreads", 30, 0.7),
        ("black box", "centred", 20, 0.7),
        ("counts", "covariate", 30, 0.7),
        ("hits", "Beta", 30, 0.7),
        ("counts", "Gamma", 30, 0.0),
        ("lapse", "t", 20, 0.7),
        ("scores", "Laplace", 30, 0.7),
        ("either sign", "offsets", 25, 0.7),
        ("either sign", "two classes", 40, 0.7),
    ],
    ids=str,
)
def test_any_task_under_any_group_gets_its_exact_evidence(case):
    model, value, _ = participants(*case)
    result = oc.evidence(model, random_seed=0)
    assert_right(result, value)
    assert result.plans.index.tolist() == ["smc, blocks"]


def test_the_grid_of_the_exact_values_is_fine_enough():
    case = ("hits", "offsets", 40, 0.0)
    assert exact(*case) == pytest.approx(exact(*case, nodes=16), abs=0.001)


@pytest.mark.parametrize("name", learning.LEARNING)
def test_hierarchical_q_learning_gets_its_exact_evidence(name):
    model, value, _ = learning.LEARNING[name]()
    assert_right(oc.evidence(model, random_seed=0), value)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_draws_have_the_joint_posterior_mean_and_covariance(is_shared):
    with pm.Model() as model:
        mu, x = pm.Normal("mu"), pm.Normal("x", shape=20)
        means = (
            pm.Normal("own", mu, shape=20) + x
            if not is_shared
            else x * pm.Uniform("w", 1, 1.001) + mu
        )
        pm.Normal("y", means[WHO], observed=SCORES.ravel())
    result = oc.evidence(model, random_seed=0)
    design = np.c_[np.ones(40), np.eye(20)[WHO]]
    noise = np.eye(40) + (not is_shared) * design[:, 1:] @ design[:, 1:].T
    assert result.log_evidence == pytest.approx(
        gaussian(SCORES.ravel(), design @ design.T + noise), abs=0.05
    )
    covariance = np.linalg.inv(np.eye(21) + design.T @ np.linalg.solve(noise, design))
    mean = covariance @ design.T @ np.linalg.solve(noise, SCORES.ravel())
    posterior = result.idata["posterior"]
    draws = np.c_[posterior["mu"].to_numpy().ravel(), posterior["x"].to_numpy().reshape(-1, 20)]
    sds = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / sds, 0, atol=0.15)
    np.testing.assert_allclose((np.cov(draws.T) - covariance) / np.outer(sds, sds), 0, atol=0.2)


def test_given_draws_that_miss_one_participants_other_mode_are_flagged():
    with pm.Model() as model:
        x = pm.Normal("x", shape=14)
        pm.Normal("y", x[1:], observed=np.zeros(13))
        pm.Normal("z", abs(x[0] - 0.3), 0.1, observed=2.0)
    idata = oc.evidence(model, random_seed=0).idata
    first = idata["posterior"]["x"][..., 0]
    idata["posterior"]["x"][..., 0] = np.where(first > 0, first, first + 2.3 / 1.01 + 1.7 / 1.01)
    with pytest.warns(oc.EvidenceWarning, match="posterior draws miss"):
        result = oc.evidence(
            model,
            idata=az.from_dict({"posterior": {"x": idata["posterior"]["x"].to_numpy()}}),
            random_seed=0,
        )
    assert not result.reliable


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_stacked_factors_and_inverses_are_numpys(seed, size):
    spokes = np.random.default_rng(seed).normal(size=(3, size, size + 2))
    lower = stacks.cholesky(np.moveaxis(spokes @ spokes.mT, 0, -1))
    expected = np.linalg.cholesky(spokes @ spokes.mT)
    np.testing.assert_allclose(np.moveaxis(lower, -1, 0), expected, atol=1e-9)
    inverse = np.moveaxis(stacks.inverse_of_lower(lower), -1, 0)
    np.testing.assert_allclose(inverse, np.linalg.inv(expected), atol=1e-7)


@given(st.integers(0, 2**32 - 1), st.floats(1e-6, 2), st.sampled_from([4, 8, 256]))
def test_a_blocks_weights_are_unbiased_for_nets_of_any_size(seed, spread, size):
    rng = np.random.default_rng(seed)
    u = rng.normal(rng.choice([-0.7, 0.7], (1, 1, 400)), 0.3)
    cavity = Cavity(np.zeros((1, 1, 1)), np.ones((1, 1, 1, 1)))
    mixtures = fit_block_mixtures(cavity, u, np.empty((400, 0)), np.ones((1, 400)), 4)
    proposal = mixtures.given(cavity.mean + 0.2, spread * cavity.factor, np.empty((1, 0)))
    uniforms = stats.qmc.Sobol(2, rng=rng).random(2**14).T[..., None, None]
    draws, log_proposal = proposal.draw(uniforms, size)
    assert np.exp(stats.norm.logpdf(draws[0]) - log_proposal).mean() == pytest.approx(1, abs=0.03)


def test_the_means_of_three_participants_are_standard_normal_once_centred():
    y, rng = np.array([[0.3, -1.2], [0.9, -0.4], [-0.5, 0.1]]), np.random.default_rng(0)
    with pm.Model() as model:
        x = pm.MvNormal("x", pm.Normal("mu", 0, 100, shape=2), chol=factor(), shape=(3, 2))
        pm.Normal("y", x, 0.05, observed=y)
    h = hierarchy_of(model)
    hubs = h.prior.draw_prior(4000, rng)
    roots = np.moveaxis(h.group(hubs).factor[:, :, 0], -1, 0)
    roots = np.linalg.cholesky((roots @ roots.mT + 0.05**2 * np.eye(2)) / 3)
    hubs[:, :2] = y.mean(axis=0) + (roots @ rng.standard_normal((4000, 2, 1)))[..., 0]
    with np.errstate(all="ignore"):
        mixtures = adapt_blocks(h, hubs, adapt_blocks(h, hubs, None, rng), rng)
    centring = centring_for(h, mixtures, hubs, rng)
    centred, log_jacobian = centring.mapped(hubs, to_hubs=False)
    np.testing.assert_allclose(np.cov(centred[:, :2].T), np.eye(2), atol=0.1)
    np.testing.assert_allclose(log_jacobian, np.linalg.slogdet(roots)[1], atol=0.3)
    np.testing.assert_allclose(centring.mapped(centred, to_hubs=True)[0], hubs, atol=1e-9)


def test_the_number_of_cores_does_not_change_the_result(monkeypatch):
    monkeypatch.setattr(threads, "SECONDS_BEFORE_THREADS", 0)
    seen, run = set(), Run.__call__
    monkeypatch.setattr(Run, "__call__", lambda *a, **k: seen.add(get_ident()) or run(*a, **k))
    model = learning.q_learning_model()
    alone = oc.evidence(model, random_seed=0, cores=1)
    assert len(seen) == 1
    shared = oc.evidence(model, random_seed=0, cores=3)
    assert len(seen) > 2
    assert (shared.log_evidence, shared.se) == (alone.log_evidence, alone.se)
    np.testing.assert_array_equal(shared.idata["posterior"]["x"], alone.idata["posterior"]["x"])


def test_the_fastest_responses_belong_to_their_participants_though_they_lie_on_a_floor():
    times = np.random.default_rng(0).uniform(0.1, 2, 40)
    with pm.Model() as model:
        delay = pm.LogNormal("delay", pm.Normal("mu", 0, 0.2), pm.HalfNormal("sd"), shape=20)[WHO]
        pm.CustomDist(
            "y", delay, logp=lambda t, d: pm.math.where(t > d, d - t, -230), observed=times
        )
    blocks = hierarchy_of(model).blocks
    np.testing.assert_array_equal(blocks.owners[-41:-1], blocks.labels[2:][WHO])


def test_a_class_of_participants_at_ceiling_keeps_its_long_tail():
    model, value, _ = participants("lapse", "two classes", 60, 0.7)
    result = oc.evidence(model, random_seed=0, target_se=0.03)
    assert_right(result, value, largest_se=0.03)
    assert (result.idata["posterior"]["gap"] > 2.43).mean() == pytest.approx(0.05, abs=0.03)


def test_an_outlier_in_a_t_group_is_counted_where_the_scale_is_small():
    model, value, _ = unseen.outlier()
    assert_right(oc.evidence(model, random_seed=0), value)


def bent_ridges(sums, others):
    """Only the sum of two times is known well, so in their logs each block is a thin L."""
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("mu") * np.array([1, 0, 0]), [1.5, 1.5, 1], shape=(5, 3))
        pm.Normal("sums", pm.math.logaddexp(x[:, 0], x[:, 1]), 0.02, observed=sums)
        pm.Normal("others", x[:, 1] + x[:, 2], 2, observed=others)
    # The log of the sum and the difference of the logs have a Jacobian of 1.
    gaps, mu = np.linspace(-14, 14, 281)[:, None], np.linspace(-6, 6, 121)
    nodes, shares = np.polynomial.hermite_e.hermegauss(5)
    second = (sums[:, None] + 0.02 * nodes)[..., None, None] - np.logaddexp(0, gaps)
    densities = stats.norm.pdf(second + gaps, mu, 1.5) * stats.norm.pdf(second, 0, 1.5)
    densities *= stats.norm.pdf(others[:, None, None, None], second, np.sqrt(5))
    blocks = np.einsum("nsgm,s->nm", densities, shares / shares.sum()) * 0.1
    return model, np.log(blocks.prod(axis=0) @ stats.norm.pdf(mu) * 0.1)


@pytest.mark.parametrize("seed", range(2))
def test_both_arms_of_a_bent_ridge_in_every_block_are_counted(seed):
    model, value = bent_ridges(np.array([0.5, 1.2, 2.0, 0.9, 1.6]), np.array([0.3, -1, 1, 2, 0]))
    result = oc.evidence(model, random_seed=seed, target_se=0.03)
    assert_right(result, value, largest_se=0.03)
    assert result.plans.index.tolist() == ["smc, blocks"]


def test_participants_with_dozens_of_modes_fail_the_check_on_coverage():
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("mu"), shape=(7, 2))
        pm.Normal("y", pm.math.sin(6 * x).sum(axis=1), 0.001, observed=np.full(7, 2.0))
    with pytest.warns(oc.EvidenceWarning, match=r"proposal misses, near x\["):
        result = oc.evidence(model, random_seed=0, target_se=0.1, max_evaluations=200_000)
    assert result.checks.loc["coverage of blocks", "status"] == "failed"


def test_a_long_run_names_its_stage_and_its_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(progress, "tqdm", type("Eager", (progress.tqdm,), EAGER))
    oc.evidence(scores_model(FORMS["offsets"]), random_seed=0)
    assert re.search(r"fitting the blocks.*bridging, \d\d:\d\d left", capsys.readouterr().err, re.S)


@pytest.mark.parametrize(("error", "status"), [(0, "passed"), (8, "failed")])
def test_a_rough_density_that_hides_half_of_the_mass_fails_the_check_on_noise(error, status):
    target = Target(
        1,
        lambda x: (stats.norm.logpdf(x[:, 0]), -error * (np.sin(99 * x[:, 0]) > 0) * 1.0),
        lambda count, rng: rng.normal(size=(count, 1)),
        estimate=lambda x, log_proposal: stats.norm.logpdf(x[:, 0]) - log_proposal,
    )
    result = estimate(Meter(target, 200_000), 0.02, np.random.default_rng(0))
    assert {check.name: check.status for check in result.checks}["noise"] == status
