"""Which report each type of result has."""

from collections.abc import Callable
from typing import Any

from occam_pymc.comparison import Comparison
from occam_pymc.display import comparisons, studies
from occam_pymc.display.report import Report
from occam_pymc.evidences import Evidence
from occam_pymc.studies import GroupComparison, Recovery, Sensitivity

REPORTS: dict[type, Callable[[Any], Report]] = {
    Evidence: comparisons.evidence_report,
    Comparison: comparisons.comparison_report,
    GroupComparison: studies.group_report,
    Recovery: studies.recovery_report,
    Sensitivity: studies.sensitivity_report,
}


def report_of(result: Any) -> Report:
    if type(result) not in REPORTS:
        return Report(type(result).__name__, [], [], getattr(result, "warnings", ()))
    return REPORTS[type(result)](result)
