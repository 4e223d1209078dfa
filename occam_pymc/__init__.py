"""Bayes factors with honest error bars for PyMC models."""

from occam_pymc.comparison import Comparison, compare
from occam_pymc.errors import EvidenceWarning, ModelError, ZeroEvidenceError
from occam_pymc.evidences import Estimate, Evidence, evidence
from occam_pymc.presentable import *  # noqa: F403
from occam_pymc.priors import OrderedUniform, ordered_from_normal
from occam_pymc.studies import *  # noqa: F403
from occam_pymc.toolbox import *  # noqa: F403

__all__ = [
    "Comparison",
    "Estimate",
    "Evidence",
    "EvidenceWarning",
    "ModelError",
    "OrderedUniform",
    "ZeroEvidenceError",
    "compare",
    "evidence",
    "ordered_from_normal",
]
