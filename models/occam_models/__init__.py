"""Ready-made cognitive models, as plain PyMC models for `occam_pymc` to compare."""

from occam_models.datasets import load_asi_ashi, load_kruschke_1993, load_nosofsky_1989
from occam_models.integration import (
    detection_rates,
    flmp,
    integration_model,
    integration_models,
    lim,
    tsd,
)
from occam_models.notices import DataWarning
from occam_models.table import Table
from occam_models.tabulation import tabulate

__all__ = [
    "DataWarning",
    "Table",
    "detection_rates",
    "flmp",
    "integration_model",
    "integration_models",
    "lim",
    "load_asi_ashi",
    "load_kruschke_1993",
    "load_nosofsky_1989",
    "tabulate",
    "tsd",
]
