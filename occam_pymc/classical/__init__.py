"""The other tools of Myung and Pitt (1997): best fits, criteria, complexity, cross-validation."""

from occam_pymc.classical.best_fits import BestFit, best_fit
from occam_pymc.classical.complexities import Complexity, complexity
from occam_pymc.classical.cross_validation import CrossValidation, cross_validate
from occam_pymc.classical.fit_criteria import criteria
from occam_pymc.classical.likelihood_ratio import LikelihoodRatioTest, likelihood_ratio_test

__all__ = [
    "BestFit",
    "Complexity",
    "CrossValidation",
    "LikelihoodRatioTest",
    "best_fit",
    "complexity",
    "criteria",
    "cross_validate",
    "likelihood_ratio_test",
]
