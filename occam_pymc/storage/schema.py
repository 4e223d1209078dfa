"""The names that results have in files. These never change, whatever the classes are called.

A file can only name what is listed here. A field that is added later needs a default, so that
older files still open.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from occam_pymc.classical import BestFit, Complexity, CrossValidation, LikelihoodRatioTest
from occam_pymc.comparison.compare import Comparison
from occam_pymc.comparison.predictive.alignment import Predictions
from occam_pymc.comparison.predictive.scores import predictive_scores
from occam_pymc.data.observations import Observations, Observed
from occam_pymc.evidences.evidence import Estimate, Evidence
from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.sensitivities import Sensitivity


class UnknownContent(Exception):
    """A file names something that this release does not know."""


@dataclass(frozen=True)
class Record:
    """How one class is stored.

    Attributes
    ----------
    plain : str
        The names of fields that are the same in the file and in the class.
    renamed : dict
        The other fields: from the name in the file to the name in the class.
    live : tuple of str
        Fields that do not outlive the process.
    computed : dict
        What to store for a field, by its name in the file, in place of its present value.
    """

    cls: type
    plain: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    live: tuple[str, ...] = ()
    computed: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    @property
    def names(self) -> dict[str, str]:
        return {name: name for name in self.plain.split()} | dict(self.renamed)

    def fields_of(self, value: Any) -> dict[str, Any]:
        listed = {*self.names.values(), *self.live}
        if unlisted := [f.name for f in dataclasses.fields(value) if f.name not in listed]:
            raise TypeError(f"{self.cls.__name__}.{unlisted[0]} has no name in {__name__}.")
        return {
            name: self.computed[name](value) if name in self.computed else getattr(value, own)
            for name, own in self.names.items()
        }

    def build(self, fields: Mapping[str, Any]) -> Any:
        if unknown := sorted(set(fields) - set(self.names)):
            raise UnknownContent(f"the field {unknown[0]!r}")
        return self.cls(**{self.names[name]: value for name, value in fields.items()})


def _scores(result: Evidence) -> pd.DataFrame | None:
    """LOO needs the live model for its refits, so this is the last chance to do them."""
    scores = predictive_scores(result)
    return None if isinstance(scores, str) else scores


STUDY = "criteria prior_probabilities random_seed draws"
STUDY_TABLES = {"labels": "_labels", "fits": "_fits", "settings": "_settings"}
RECORDS = {
    "estimate": Record(Estimate, "value se reliable"),
    "evidence": Record(
        Evidence,
        "log_evidence se reliable warnings method random_seed improper n_evaluations estimates "
        "running idata checks plans",
        {
            "observations": "_observations",
            "improper_fingerprint": "_improper_fingerprint",
            "pointwise_scores": "_scores",
        },
        live=("_fit",),
        computed={"pointwise_scores": _scores},
    ),
    "observations": Record(Observations, "variables rows unchecked no_pointwise"),
    "observed": Record(Observed, "name values trials measure unit_ndim dims coords uses_history"),
    "comparison": Record(
        Comparison, "evidences prior_probabilities random_seed", {"predictions": "_predictions"}
    ),
    "predictions": Record(Predictions, "scores paired notes"),
    "group_comparison": Record(GroupComparison, STUDY, STUDY_TABLES),
    "sensitivity": Record(Sensitivity, STUDY, STUDY_TABLES),
    "recovery": Record(
        Recovery, f"{STUDY} datasets from_prior", STUDY_TABLES | {"remarks": "_remarks"}
    ),
    "best_fit": Record(
        BestFit,
        "parameters observed predicted log_likelihood sse method n_parameters on_boundary "
        "n_starts reliable warnings random_seed",
    ),
    "likelihood_ratio_test": Record(
        LikelihoodRatioTest,
        "statistic df p_value max_log_likelihood n_identified reliable warnings",
    ),
    "complexity": Record(Complexity, "table warnings random_seed"),
    "cross_validation": Record(
        CrossValidation, "table pointwise folds n_draws warnings random_seed"
    ),
}
