"""Many comparisons in one call: over groups, over simulated data sets and over priors."""

from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.sensitivities import Sensitivity

__all__ = ["GroupComparison", "Recovery", "Sensitivity"]
