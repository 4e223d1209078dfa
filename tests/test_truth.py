"""The ground truth agrees with values that were computed separately, and every case builds."""

import numpy as np
import pytest

from tests.truth import hierarchies
from tests.truth.adversarial import ADVERSARIAL
from tests.truth.cases import CASES
from tests.truth.quadrature import RULES, TABLES, exact_log_evidence, exact_loo

# From uniform grids with extrapolation: FLMP, LIM, TSD, and the error that TSD's cusp leaves.
GRID_VALUES = {
    "A": (-36.6602, -41.4682, -37.983, 1e-3),
    "B": (-40.8296, -36.2393, -41.536, 1e-3),
    "C": (-40.1927, -49.1076, -37.473, 1e-3),
    "asi_ashi_1a": (-58.5204, -54.2844, -59.74, 1e-2),
    "asi_ashi_1c": (-54.0548, -59.9211, -57.49, 1e-2),
}


@pytest.mark.parametrize("name", TABLES)
def test_oracle_agrees_with_uniform_grids(name):
    counts, trials, exact = TABLES[name]
    *values, cusp_error = GRID_VALUES[name]
    for rule, value in zip(RULES, values, strict=True):
        found = exact_log_evidence(rule, counts, trials)
        assert found == pytest.approx(value, abs=cusp_error if rule == "TSD" else 1e-4)
        assert found == pytest.approx(exact[rule], abs=2e-5)


def test_oracle_loo_agrees_with_uniform_grids():
    counts, trials, _ = TABLES["A"]
    assert exact_loo("FLMP", counts, trials).sum() == pytest.approx(-35.41, abs=0.005)


@pytest.mark.parametrize("rule", RULES)
def test_oracle_probabilities_of_all_outcomes_sum_to_one(rule):
    trials = [[2, 0], [0, 1]]
    outcomes = [[[i, 0], [0, j]] for i in range(3) for j in range(2)]
    total = sum(np.exp(exact_log_evidence(rule, counts, trials)) for counts in outcomes)
    assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("name", CASES | ADVERSARIAL)
def test_case_builds_and_its_options_name_its_variables(name):
    model, exact, options = (CASES | ADVERSARIAL)[name]()
    assert np.isfinite(exact)
    assert {*options.get("potentials", ()), *options.get("improper", ())} <= set(model.named_vars)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("name", ["hierarchical_binomial", "hierarchical_normal"])
def test_hierarchy_has_one_loo_value_for_each_participant(name, centred):
    model, exact, _ = getattr(hierarchies, name)(30, centred)
    loo = getattr(hierarchies, f"{name}_loo")(30, centred)
    assert np.isfinite(exact)
    assert model.named_vars_to_dims["y"][0] == "participant"
    assert loo.shape == (len(model.coords["participant"]),)


def test_correlated_regression_builds():
    assert np.isfinite(hierarchies.correlated_regression(50).exact)
