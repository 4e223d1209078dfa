from occam_models.curves import (
    curve_models,
    cyclic,
    exponential,
    linear,
    logistic,
    logistic_pair,
    polynomial,
)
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
from occam_models.psychophysics import fechner, psychophysical_models, stevens
from occam_models.retention import exponential_retention, power_retention, retention_models
from occam_models.table import Table
from occam_models.tabulation import tabulate

__all__ = [
    "DataWarning",
    "Table",
    "curve_models",
    "cyclic",
    "detection_rates",
    "exponential",
    "exponential_retention",
    "fechner",
    "flmp",
    "integration_model",
    "integration_models",
    "lim",
    "linear",
    "load_asi_ashi",
    "load_kruschke_1993",
    "load_nosofsky_1989",
    "logistic",
    "logistic_pair",
    "polynomial",
    "power_retention",
    "psychophysical_models",
    "retention_models",
    "stevens",
    "tabulate",
    "tsd",
]
