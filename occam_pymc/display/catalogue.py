"""Which report each type of result has."""

from collections.abc import Callable
from typing import Any

from occam_pymc.classical import BestFit, Complexity, CrossValidation, LikelihoodRatioTest
from occam_pymc.comparison.compare import Comparison
from occam_pymc.display import comparisons, studies, toolbox
from occam_pymc.display.report import Report
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.studies import GroupComparison, Recovery, Sensitivity

REPORTS: dict[type, Callable[[Any], Report]] = {
    Evidence: comparisons.evidence_report,
    Comparison: comparisons.comparison_report,
    GroupComparison: studies.group_report,
    Recovery: studies.recovery_report,
    Sensitivity: studies.sensitivity_report,
    BestFit: toolbox.best_fit_report,
    LikelihoodRatioTest: toolbox.likelihood_ratio_report,
    Complexity: toolbox.complexity_report,
    CrossValidation: toolbox.cross_validation_report,
}


def report_of(result: Any) -> Report:
    return REPORTS[type(result)](result)
