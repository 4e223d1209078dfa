import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

from occam_pymc.studies.random_effects import random_effects


def estimate(log_evidence):
    return random_effects(pd.DataFrame(log_evidence), np.random.default_rng(0))


def quadrature(log_factors):
    """The first model's mean frequency, its exceedance, and the omnibus risk."""
    r, share = (np.arange(4000) + 0.5) / 4000, expit(log_factors)[:, None]
    heights = np.log(2 * (r * share + (1 - r) * (1 - share))).sum(axis=0)
    weights = np.exp(heights - logsumexp(heights))
    return weights @ r, weights[r > 0.5].sum(), expit(np.log(len(r)) - logsumexp(heights))


def check(log_factors):
    table, risk = estimate(np.c_[log_factors, np.zeros(len(log_factors))] - 1000)
    frequency, exceedance, exact_risk = quadrature(np.asarray(log_factors))
    protected = exceedance * (1 - exact_risk) + exact_risk / 2
    found = [*table.loc[0, ["frequency", "exceedance", "protected_exceedance"]], risk]
    np.testing.assert_allclose(found, [frequency, exceedance, protected, exact_risk], atol=0.004)
    return table


def test_ten_weak_participants_give_an_exceedance_of_0_914():
    assert check([0.5] * 10).loc[0, "exceedance"] == pytest.approx(0.914, abs=0.002)


@settings(max_examples=10)
@given(st.lists(st.floats(-30, 30), min_size=1, max_size=40))
def test_two_models_match_quadrature(log_factors):
    check(log_factors)


def test_a_thousand_weak_groups_match_quadrature():
    check(np.random.default_rng(1).normal(0, 0.2, 1000))


@pytest.mark.parametrize("counts", [[5, 3, 0], [9, 7, 7, 4, 2, 1, 1, 0, 0, 0, 0, 0]])
def test_certain_assignments_give_a_dirichlet_posterior(counts):
    counts, size = np.array(counts), len(counts)
    table, risk = estimate(np.where(np.repeat(np.eye(size), counts, axis=0), 0, -np.inf))
    posterior = stats.dirichlet(counts + 1)
    tops = posterior.rvs(200_000, random_state=1).argmax(axis=1)
    np.testing.assert_allclose(table["frequency"], posterior.mean(), atol=0.002)
    np.testing.assert_allclose(table["frequency_sd"], np.sqrt(posterior.var()), atol=0.002)
    np.testing.assert_allclose(
        table["exceedance"], np.bincount(tops, minlength=size) / len(tops), atol=0.01
    )
    log_evidence = gammaln(size) + gammaln(counts + 1).sum() - gammaln(counts.sum() + size)
    assert risk == pytest.approx(expit(-counts.sum() * np.log(size) - log_evidence), abs=0.005)
