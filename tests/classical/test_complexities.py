import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import occam_models as om
import occam_pymc as oc
from tests.classical.linear import Linear, line, quadratic_data
from tests.truth.quadrature import TABLES

SHARES = ["number_of_parameters", "functional_form", "parameter_range"]


def test_the_complexity_and_its_shares_equal_the_closed_forms_of_a_linear_model():
    data = line()
    row, n = oc.complexity(data.model(), random_seed=1).table.iloc[0], len(data.y)
    exact = data.max_log_likelihood() - data.log_evidence()
    shares = [
        np.log(n / (2 * np.pi)),
        np.linalg.slogdet(data.design.T @ data.design / data.sigma**2 / n)[1] / 2,
        -stats.norm.logpdf(data.best_weights(), 0, data.scale).sum(),
    ]
    assert row["complexity"] == pytest.approx(exact, abs=4 * row["se"])
    assert row[SHARES].tolist() == pytest.approx(shares, abs=1e-4)
    assert row["laplace_error"] == pytest.approx(exact - sum(shares), abs=4 * row["se"] + 1e-4)


def test_a_direction_that_the_data_cannot_identify_breaks_nothing():
    base = line()
    data = Linear(base.design[:, [0, 1, 1]], base.y, base.sigma, base.scale)
    row = oc.complexity(data.model(), random_seed=1).table.iloc[0]
    assert (row["n_identified"], row["expanded_at"]) == (2, "posterior mode")
    # The posterior is normal, so the approximation is exact.
    assert row[SHARES].sum() == pytest.approx(
        data.max_log_likelihood() - data.log_evidence(), abs=1e-4
    )


def test_a_prior_narrower_than_the_likelihood_moves_the_expansion_to_the_mode():
    base = line()
    data = Linear(base.design, base.y, base.sigma, 0.1)
    row = oc.complexity(data.model(), random_seed=1).table.iloc[0]
    exact = data.max_log_likelihood() - data.log_evidence()
    assert row[SHARES].sum() == pytest.approx(exact, abs=1e-4)


def test_halving_the_range_gains_log_2_in_evidence_and_nothing_in_aic():
    x, counts = np.array([-2, -1, 0, 1, 2]), [3, 6, 10, 15, 18]
    pair = om.logistic_pair(x, counts, trials=20, bound=5)
    table = oc.complexity(pair, random_seed=1).table

    def likelihood(theta):
        return stats.binom.pmf(counts, 20, special.expit(theta * x)).prod()

    for name, lower in (("full range", -5), ("half range", 0)):
        exact = np.log(integrate.quad(likelihood, lower, 5, points=[1], epsabs=0)[0] / (5 - lower))
        assert table.loc[name, "log_evidence"] == pytest.approx(exact, abs=4 * table["se"][name])
    gain = table.loc["half range", "log_evidence"] - table.loc["full range", "log_evidence"]
    assert gain == pytest.approx(np.log(2), abs=4 * np.linalg.norm(table["se"]))
    difference = table.loc["full range", SHARES] - table.loc["half range", SHARES]
    assert difference.tolist() == pytest.approx([0, 0, np.log(2)], abs=1e-4)
    assert np.ptp(oc.criteria(pair)["aic"]) < 1e-7


def test_the_ninth_order_polynomial_fits_better_and_loses_on_evidence():
    exact = {str(degree): quadratic_data(degree) for degree in (2, 9)}
    models = {k: om.polynomial(x, d.y, int(k), scale=3, sigma=0.4) for k, (x, d) in exact.items()}
    table = oc.complexity(models, random_seed=1).table
    assert (table.index[0], table["max_log_likelihood"].idxmax()) == ("2", "9")
    for name, (_, data) in exact.items():
        row = table.loc[name]
        assert row["max_log_likelihood"] == pytest.approx(data.max_log_likelihood(), abs=1e-6)
        assert row["log_evidence"] == pytest.approx(data.log_evidence(), abs=4 * row["se"])


def test_the_integration_models_differ_only_in_form():
    table = oc.complexity(om.integration_models(TABLES["A"].counts, trials=20), random_seed=1).table
    assert table["parameter_range"].tolist() == pytest.approx([-np.log(2 * 40320)] * 3)
    assert table["number_of_parameters"].tolist() == pytest.approx([4.5 * np.log(160 / np.pi)] * 3)
    assert table["laplace_error"].abs().max() < 2
    assert table["reliable"].all()


def test_a_hierarchy_keeps_its_evidence_and_gets_a_reason():
    y = np.array([0.4, -1.1, 0.8])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("own", pm.Normal("mu"), shape=3), observed=y)
    with pytest.warns(oc.EvidenceWarning, match="hierarchical"):
        row = oc.complexity(model, random_seed=1).table.iloc[0]
    exact = stats.multivariate_normal(cov=1 + 2 * np.eye(3)).logpdf(y)
    assert row["log_evidence"] == pytest.approx(exact, abs=4 * row["se"])
    assert np.isnan(row["complexity"])


def test_a_missed_target_is_reported_once():
    with pytest.warns(oc.EvidenceWarning):
        result = oc.complexity(
            line().model(), target_se=1e-7, max_evaluations=100_000, random_seed=0
        )
    assert sum("target" in text for text in result.warnings) == 1
