"""Bayes factors with honest error bars for PyMC models."""

from occam_pymc.comparison import Comparison, compare
from occam_pymc.errors import EvidenceWarning, ModelError, ZeroEvidenceError
from occam_pymc.evidences import Estimate, Evidence, evidence
from occam_pymc.presentable import load
from occam_pymc.priors import OrderedUniform, ordered_from_normal
from occam_pymc.studies import (
    GroupComparison,
    Recovery,
    Sensitivity,
    compare_groups,
    recover,
    sensitivity,
)
from occam_pymc.toolbox import (
    BestFit,
    Complexity,
    CrossValidation,
    LikelihoodRatioTest,
    best_fit,
    complexity,
    criteria,
    cross_validate,
    likelihood_ratio_test,
)

__all__ = [
    "BestFit",
    "Comparison",
    "Complexity",
    "CrossValidation",
    "Estimate",
    "Evidence",
    "EvidenceWarning",
    "GroupComparison",
    "LikelihoodRatioTest",
    "ModelError",
    "OrderedUniform",
    "Recovery",
    "Sensitivity",
    "ZeroEvidenceError",
    "best_fit",
    "compare",
    "compare_groups",
    "complexity",
    "criteria",
    "cross_validate",
    "evidence",
    "likelihood_ratio_test",
    "load",
    "ordered_from_normal",
    "recover",
    "sensitivity",
]
