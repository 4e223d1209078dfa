"""Many comparisons in one call: over groups, over simulated data sets and over priors."""

from occam_pymc.studies.grid import sensitivity
from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.groups import compare_groups
from occam_pymc.studies.recovering import recover
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.sensitivities import Sensitivity

__all__ = ["GroupComparison", "Recovery", "Sensitivity", "compare_groups", "recover", "sensitivity"]
