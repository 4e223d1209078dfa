"""Which report each type of result has."""

from collections.abc import Callable
from typing import Any

from occam_pymc.comparison import Comparison
from occam_pymc.display import comparisons
from occam_pymc.display.report import Report
from occam_pymc.evidences import Evidence

REPORTS: dict[type, Callable[[Any], Report]] = {
    Evidence: comparisons.evidence_report,
    Comparison: comparisons.comparison_report,
}


def report_of(result: Any) -> Report:
    if type(result) not in REPORTS:
        return Report(type(result).__name__, [], [], getattr(result, "warnings", ()))
    return REPORTS[type(result)](result)
