import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm

import occam_models as om
import occam_pymc as oc
from tests.classical.linear import quadratic_data
from tests.truth.quadrature import TABLES


def normal_mean(mean, y=(0.9, 1.4, 0.2, 1.1)):
    with pm.Model() as model:
        pm.Normal("y", mean(), pm.HalfNormal("sigma"), observed=y)
    return model


def test_nested_polynomials_match_statsmodels():
    (x, small), (_, large) = quadratic_data(2), quadratic_data(5)
    test = oc.likelihood_ratio_test(om.polynomial(x, small.y, 2), om.polynomial(x, small.y, 5))
    exact = sm.OLS(large.y, large.design).fit().compare_lr_test(sm.OLS(small.y, small.design).fit())
    assert (test.statistic, test.p_value, test.df) == pytest.approx(exact, rel=1e-5)
    assert test.reliable


def test_flmp_against_the_saturated_model_is_the_deviance_of_a_logit_model():
    counts = TABLES["A"].counts
    with pm.Model() as saturated:
        pm.Binomial("y", 20, pm.Uniform("p", shape=counts.shape), observed=counts)
    test = oc.likelihood_ratio_test(om.flmp(counts, trials=20, order=None), saturated)
    design = np.c_[np.tile(np.eye(8), (2, 1)), np.repeat([0, 1], 8)]
    glm = sm.GLM(np.c_[counts.ravel(), 20 - counts.ravel()], design, sm.families.Binomial()).fit()
    assert (test.statistic, test.df) == pytest.approx((glm.deviance, glm.df_resid))


def test_a_null_on_the_boundary_is_flagged_though_the_best_fit_is_inside():
    null = normal_mean(lambda: 0.0)
    assert oc.likelihood_ratio_test(null, normal_mean(lambda: pm.Normal("mu"))).reliable
    with pytest.warns(oc.EvidenceWarning, match=r"lies on a boundary of \['mu'\]"):
        assert not oc.likelihood_ratio_test(null, normal_mean(lambda: pm.HalfNormal("mu"))).reliable


def test_equal_rates_lie_on_the_boundary_of_ordered_ones():
    with pm.Model() as equal:
        pm.Binomial("y", 20, pm.Uniform("p"), observed=[4, 11, 15])
    with pytest.warns(oc.EvidenceWarning, match="lies on a boundary"):
        oc.likelihood_ratio_test(equal, om.detection_rates([4, 11, 15], trials=20))


def test_models_that_are_not_nested_are_noticed():
    null, positive = normal_mean(lambda: -1.0), normal_mean(lambda: pm.HalfNormal("mu"))
    with pytest.warns(oc.EvidenceWarning, match="not seem to be nested"):
        oc.likelihood_ratio_test(null, positive)
    with pytest.raises(oc.ModelError, match="no degrees of freedom"):
        oc.likelihood_ratio_test(positive, null)
    with pytest.raises(oc.ModelError, match="fits better"):
        oc.likelihood_ratio_test(normal_mean(lambda: 1.0), normal_mean(lambda: -pm.HalfNormal("m")))


def test_a_statistic_of_zero_on_a_boundary_has_a_p_value_of_one():
    models = []
    for mean in (lambda: 0.0, lambda: pm.HalfNormal("mu")):
        with pm.Model() as model:
            pm.Normal("y", mean(), observed=[-0.4, -1.1, 0.3])
        models.append(model)
    with pytest.warns(oc.EvidenceWarning):
        test = oc.likelihood_ratio_test(*models)
    assert (test.statistic, test.p_value) == (0, 1)
    assert "halve" not in " ".join(test.warnings)
