"""Patches for the thin arms of a posterior."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals import scouts
from occam_pymc.inference.proposals.mixture import Mixture
from occam_pymc.inference.proposals.patched_proposal import PatchedProposal
from occam_pymc.inference.proposals.proposal import Proposal
from occam_pymc.inference.proposals.refine import Refined
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.reading import Target
from tests.truth.quadrature import exact_log_evidence

WIDTH = 0.05


def component(mean, sds):
    return Mixture(np.ones(1), np.array([mean], float), np.diag(np.array(sds, float))[None])


@given(st.integers(0, 2**32 - 1), st.lists(st.floats(0.05, 0.5), max_size=3))
def test_a_patched_proposal_draws_from_the_density_that_it_reports(seed, shares):
    rng = np.random.default_rng(seed)
    proposal = PatchedProposal(Proposal(component([0, 0], [2, 2])))
    for share in shares:
        proposal = proposal.with_patch(component(rng.normal(size=2), [0.3, 1]), share)
    points, log_density = proposal.draw(rng.random(20_000), rng.normal(size=(2, 20_000)), rng)
    np.testing.assert_allclose(log_density, proposal.log_density(points))
    weights = np.exp(stats.norm.logpdf(points).sum(axis=1) - log_density)
    assert abs(weights.mean() - 1) < 5 * stats.sem(weights)


def on_a_parabola(count, rng):
    x = rng.normal(size=count)
    return np.c_[x, x**2 + WIDTH * rng.normal(size=count)]


def patched_parabola(rng):
    """The proposal knows only the vertex. Also returned: the mass at weights above 1,000."""

    def log_density(points):
        x, y = points.T
        return stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2, WIDTH), np.zeros(len(x))

    meter = Meter(Target(2, log_density, on_a_parabola), 1e7)
    bulk = Proposal(component([0, 0.3], [0.5, 0.3]))
    draws = meter.evaluate(bulk.draw_at_random(8000, rng)[0])
    refined = Refined(bulk, 5.0, Sweep(draws[draws.log_prior > -2]), draws)
    patched = scouts.patch_gaps(meter, refined, 512, 50_000, 0.01, rng)
    exact = meter.evaluate(on_a_parabola(100_000, rng))
    return patched, [
        np.mean(exact.log_prior - proposal.log_density(exact.points) > np.log(1000))
        for proposal in (bulk, patched)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_patches_cover_the_arms_of_a_bent_ridge(seed):
    patched, (before, after) = patched_parabola(np.random.default_rng(seed))
    assert before > 0.1
    assert after < 0.001
    assert patched.unreached < 0.001


def test_a_search_that_is_cut_short_says_that_mass_is_left(monkeypatch):
    monkeypatch.setattr(scouts, "MAX_PATCHES", 1)
    assert patched_parabola(np.random.default_rng(0))[0].unreached > 0.003


def test_tsd_with_many_trials_is_not_biased_low():
    """The data fix the ridge's course, and only the prior says where on it the mass lies."""
    counts = np.array([[3, 38, 73, 205], [3, 86, 138, 290]])
    model = om.tsd(counts, trials=500)
    runs = [oc.evidence(model, random_seed=seed, progressbar=False) for seed in range(4)]
    error = np.mean([run.log_evidence for run in runs]) - exact_log_evidence("TSD", counts, 500)
    assert abs(error) < 4 * np.mean([run.se for run in runs]) / 2
    assert all(run.reliable for run in runs)
