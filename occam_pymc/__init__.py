"""Bayes factors with honest error bars for PyMC models."""

from occam_pymc.classical import (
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
from occam_pymc.comparison.compare import Comparison, compare
from occam_pymc.distributions import OrderedUniform, ordered_from_normal
from occam_pymc.errors import EvidenceWarning, ModelError, ZeroEvidenceError
from occam_pymc.evidences.evidence import Estimate, Evidence, evidence
from occam_pymc.presentable import load
from occam_pymc.studies import (
    GroupComparison,
    Recovery,
    Sensitivity,
    compare_groups,
    recover,
    sensitivity,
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
