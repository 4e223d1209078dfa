"""The estimators, on targets written in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from occam_pymc.arrays import effective_size, resample
from occam_pymc.inference.bridge import PosteriorSide, solve_bridge
from occam_pymc.inference.checks import doubts_of
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.proposals.covariance import from_gradients
from occam_pymc.inference.proposals.proposal import fit_proposal
from occam_pymc.inference.reference.replicated_smc import replicated_smc
from occam_pymc.inference.sampling.chains import Chains, variance_of_mean
from occam_pymc.inference.sampling.moves import Sweep, sweep
from occam_pymc.inference.sampling.smc import next_temperature
from occam_pymc.inference.sobol import SobolReplicates
from occam_pymc.reading import Target

SEEDS = st.integers(0, 2**32 - 1)


def gaussian(d, centre=1.0, sd=0.3, **more):
    def log_density(x):
        return stats.norm.logpdf(x).sum(axis=1), stats.norm.logpdf(centre, x, sd).sum(axis=1)

    target = Target(d, log_density, lambda n, rng: rng.normal(size=(n, d)), **more)
    return target, d * stats.norm.logpdf(centre, 0, np.hypot(1, sd))


@pytest.mark.parametrize(("estimator", "target_se"), [(estimate, 0.03), (replicated_smc, 0.05)])
def test_error_bars_match_the_scatter_over_seeds(estimator, target_se):
    target, exact = gaussian(2)
    runs = [
        estimator(Meter(target, 1e7), target_se, np.random.default_rng(seed)) for seed in range(60)
    ]
    z = np.array([(run.estimate.value - exact) / run.estimate.se for run in runs])
    assert abs(z.mean()) < 4 / np.sqrt(60)
    assert 0.65 < z.std() < 1.4
    assert not any(run.doubts for run in runs)


@given(st.integers(100, 30_000))
def test_the_budget_is_never_exceeded_and_a_starved_run_says_so(budget):
    target, exact = gaussian(4)
    meter = Meter(target, budget)
    with np.errstate(all="ignore"):
        result = estimate(meter, 0.01, np.random.default_rng(budget))
    assert meter.used <= budget
    assert result.doubts or abs(result.estimate.value - exact) < 5 * result.estimate.se


@given(SEEDS, st.floats(-30, 30), st.floats(0.1, 0.9))
def test_the_next_temperature_keeps_the_share_asked_for(seed, log_scale, keep):
    log_likelihood = -np.exp(log_scale) * np.random.default_rng(seed).chisquare(3, 500)
    temperature = next_temperature(log_likelihood, 0.0, keep)
    share = effective_size(temperature * log_likelihood) / 500
    assert share >= keep if temperature == 1 else share == pytest.approx(keep, rel=0.1)


@given(SEEDS)
def test_resampling_gives_each_point_its_share_to_within_one(seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(20))
    counts = np.bincount(resample(np.log(weights), 300, rng), minlength=20)
    assert np.all(np.abs(counts - 300 * weights) < 1)


def funnel_proposal(rng):
    hub = rng.normal(size=4000)
    points = np.c_[hub, np.exp(hub) * rng.normal(size=4000)]
    return fit_proposal(gaussian(2, hubs=(0,))[0], points, np.ones(4000), 3, funnel=True)


def cell_proposal(rng):
    points = np.c_[rng.poisson(1.5, 4000) + rng.uniform(-0.5, 0.5, 4000), rng.normal(size=4000)]
    return fit_proposal(gaussian(2, discrete=(0,))[0], points, np.ones(4000), 3, funnel=True)


@pytest.mark.parametrize("build", [funnel_proposal, cell_proposal])
def test_a_proposal_draws_from_the_density_that_it_states(build):
    rng = np.random.default_rng(0)
    proposal = build(rng)
    draws, _ = proposal.draw_at_random(200_000, rng)
    grid = (np.arange(600) + 0.5) / 200 - 1.5
    density = np.exp(proposal.log_density(np.array(np.meshgrid(grid, grid)).reshape(2, -1).T))
    assert density.sum() / 200**2 == pytest.approx(
        (np.abs(draws) < 1.5).all(axis=1).mean(), abs=0.004
    )


def test_moves_keep_the_posterior_even_under_a_wrong_proposal():
    rng, (target, _) = np.random.default_rng(0), gaussian(2, sd=1.0)
    meter, posterior = Meter(target, np.inf), stats.norm(0.5, 0.5**0.5)
    last, proposal = Sweep(meter.evaluate(posterior.rvs((20_000, 2), rng))), funnel_proposal(rng)
    start = last.particles.points
    for _ in range(15):
        last = sweep(meter, last, [proposal], 1.0, rng)
    assert np.corrcoef(start[:, 0], last.particles.points[:, 0])[0, 1] < 0.3
    for column in last.particles.points.T:
        assert stats.kstest(column, posterior.cdf).pvalue > 1e-4


def test_the_bridge_finds_a_ratio_that_importance_sampling_misses():
    rng, posterior, proposal = np.random.default_rng(0), stats.norm(0, 4), stats.norm(0, 1)
    log_weights = [
        posterior.logpdf(x) + 7.0 - proposal.logpdf(x)
        for x in (proposal.rvs((48, 200), rng), posterior.rvs((4, 2000), rng))
    ]
    bridge = solve_bridge(log_weights[0], PosteriorSide(log_weights[1], 8000, variance_of_mean))
    assert bridge.estimate.value == pytest.approx(7.0, abs=4 * bridge.estimate.se)
    assert bridge.estimate.se < 0.02 < abs(bridge.importance.value - 7.0)


def test_sobol_replicates_are_unbiased_and_beat_random_draws():
    ((_, normals),) = SobolReplicates(2, 256, np.random.default_rng(0)).batches(64, 64)
    means = np.cos(normals[0]).reshape(64, 256).mean(axis=1)
    exact = integrate.quad(lambda x: np.cos(x) * stats.norm.pdf(x), -9, 9)[0]
    assert means.mean() == pytest.approx(exact, abs=4 * means.std() / 8)
    assert means.std() < np.cos(normals[0]).std() / 16 / 5


@given(SEEDS)
def test_gradients_give_a_gaussians_covariance_from_few_draws(seed):
    rng = np.random.default_rng(seed)
    covariance = stats.wishart(8, np.eye(5)).rvs(random_state=rng)
    draws = rng.multivariate_normal(np.zeros(5), covariance, 12)
    gradients = -np.linalg.solve(covariance, draws.T)
    np.testing.assert_allclose(
        from_gradients(np.cov(draws.T), np.cov(gradients)), covariance, atol=1e-3
    )


def test_autocorrelation_widens_the_error_of_a_mean():
    noise = np.random.default_rng(0).normal(size=(4, 5000))
    chains = np.repeat(noise, 10, axis=1)
    assert variance_of_mean(chains) == pytest.approx(1 / noise.size, rel=0.2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: Chains(x, divergences=3), "diverged"),
        (lambda x: Chains(x[:, :50]), "only 200 posterior draws"),
        (lambda x: Chains(x + np.arange(4)[:, None, None] * (np.arange(30) == 17)), "R-hat"),
    ],
)
def test_bad_chains_raise_doubts_and_good_ones_do_not(spoil, message):
    draws = np.random.default_rng(0).normal(size=(4, 500, 30))
    assert doubts_of(Chains(draws).checks()) == ()
    assert message in " ".join(doubts_of(spoil(draws).checks()))
