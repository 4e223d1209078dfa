from functools import partial

import numpy as np
import pytest

import occam_pymc as oc
from tests.studies.rates import QUICK, exact, rate_models

HITS = [7, 12]


def build(shape, trials=20):
    return rate_models(HITS, trials, shape)


def test_bayes_factors_over_the_grid_are_the_closed_form():
    result = oc.sensitivity(build, {"shape": [0.1, 5], "trials": [13, 20]}, **QUICK)
    factors = result.log_bayes_factor("same", "different")
    truth = np.array([exact(HITS, trials, shape) @ [1, -1] for shape, trials in factors.index])
    assert np.all(abs(factors["value"] - truth) < 4 * factors["se"])
    assert list(result.winner) == list(np.where(truth > 0, "same", "different"))
    np.testing.assert_allclose(result.table["log_bf"], abs(factors["value"]))
    assert result.winner_changes
    assert "depends on the settings" in result.warnings[0]


def test_a_steady_winner_gets_no_warning():
    result = oc.sensitivity(
        lambda shape: rate_models([2, 18], 20, shape), {"shape": [1, 2]}, **QUICK
    )
    assert not result.winner_changes
    assert result.warnings == ()


def test_values_of_any_kind_reach_build_and_finished_evidences_are_reused():
    seen, same = [], oc.evidence(build(1)["same"], random_seed=1)

    def partly(prior):
        seen.append(prior)
        return {**build(1), "same": same}

    result = oc.sensitivity(partly, {"prior": [None, (2, 5), {"cue": 3}]}, **QUICK)
    assert seen == [None, (2, 5), {"cue": 3}]
    assert list(result.index) == ["None", "(2, 5)", "{'cue': 3}"]
    assert set(result.log_evidence["same"]) == {same.log_evidence}


def test_a_seed_fixes_the_result_for_values_that_print_their_address():
    def study(shapes):
        return oc.sensitivity(lambda shape: build(shape()), {"shape": shapes}, **QUICK).log_evidence

    first, second = ([partial(lambda: 1), partial(lambda: 2)] for _ in range(2))
    assert study(first).equals(study(second))


def test_a_lead_within_the_error_is_not_clear():
    same = oc.evidence(build(1)["same"], random_seed=1)
    result = oc.sensitivity(lambda shape: {"a": same, "b": same}, {"shape": [1]}, **QUICK)
    assert not result.table["clear"].any()
    assert "tie" in result.warnings[0]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([1, 2], "must map"),
        ({"shape": 2}, "list of its values"),
        ({"shape": []}, "list of its values"),
        ({"shape": [1, 1.0]}, "repeat"),
        ({"width": [1]}, "Every grid point failed.*'width'"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(grid, message):
    with pytest.raises((TypeError, ValueError), match=message):
        oc.sensitivity(build, grid, **QUICK)
