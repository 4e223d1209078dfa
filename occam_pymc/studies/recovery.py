"""The result of `recover`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from occam_pymc.arrays import Array
from occam_pymc.studies.results import SIGNS, Study

BIN_EDGES = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
LARGEST_Z = 3.5
FEWEST_CALIBRATING = 200  # With fewer data sets, probabilities that are off by 0.2 often pass.


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Study):
    """Every model's scores on simulated data sets, and how often each criterion chose it.

    Tables of data sets are indexed by `parameters` (the name of the set, "prior" or
    "simulated"), `generator` and `dataset`.

    Attributes
    ----------
    datasets : dict
        The responses of each observed variable, one row for each row of `log_evidence`. It is
        empty if the models came from a `build` function.
    from_prior : bool
        Whether the generators were the compared models, with parameters from their priors.
    """

    unit: ClassVar[str] = "data set"

    datasets: Mapping[str, Array]
    from_prior: bool
    _remarks: tuple[str, ...]

    def confusion(self, criterion: str = "evidence", *, by_set: bool = False) -> pd.DataFrame:
        """The share of each generator's data sets (rows) on which each model was chosen.

        Models that tie share the choice. `by_set` keeps the parameter sets apart.
        """
        return self._by_generator(criterion, by_set, "mean")

    def confusion_se(self, criterion: str = "evidence", *, by_set: bool = False) -> pd.DataFrame:
        """The binomial errors of `confusion`. A share of 0 or 1 counts as half a data set off."""
        count = self._by_generator(criterion, by_set, "count")
        share = self.confusion(criterion, by_set=by_set).clip(0.5 / count, 1 - 0.5 / count)
        return np.sqrt(share * (1 - share) / count)

    def differences(self, a: str, b: str, criterion: str = "evidence") -> pd.Series:
        """By how much `a` beats `b` on each data set. For the evidence, the log Bayes factor.

        Where the distributions under two generators overlap, the models mimic each other.
        """
        scores = self.scores(criterion) * SIGNS[criterion]
        scores = scores[self.index.isin(self._merits(criterion).index)]
        return (scores[self._known(a)] - scores[self._known(b)]).rename(f"{a} over {b}")

    @property
    def table(self) -> pd.DataFrame:
        """Every confusion matrix: shares by criterion and generator, and chosen model."""
        return pd.concat({c: self.confusion(c) for c in self.criteria}, names=["criterion"])

    @property
    def calibration(self) -> pd.DataFrame | None:
        """How often a model was the true one, by the probability that it got.

        Each bin has its `count`, the mean `probability`, the `observed` share, and the `se` of
        that share if the probabilities are right. Each model generated equally many data sets,
        so these probabilities start from equal odds. None unless the data came from the priors.
        """
        if not self.from_prior or "evidence" not in self.criteria:
            return None
        scores = self.log_evidence[self.index.isin(self._merits("evidence").index)]
        odds = np.exp(scores.sub(scores.max(axis=1), axis=0))
        probability = odds.div(odds.sum(axis=1), axis=0).to_numpy()
        is_true = scores.index.get_level_values("generator").to_numpy()[:, None] == self.models
        bins, rows = np.digitize(probability, BIN_EDGES[1:-1]), {}
        for k in np.unique(bins):
            count, chance = np.sum(bins == k), np.sum(probability * (bins == k), axis=1)
            # One data set more in the variance: a single rare event is no sign of a fault.
            spread = np.sqrt(np.sum(chance * (1 - chance)) + 1)
            totals = np.array([chance.sum(), is_true[bins == k].sum(), spread])
            rows[f"{BIN_EDGES[k]:g} to {BIN_EDGES[k + 1]:g}"] = (count, *totals / count)
        columns = ["count", "probability", "observed", "se"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="bin"), columns)

    @property
    def calibrated(self) -> bool | None:
        """Whether every bin of `calibration` is within its errors.

        None if there is no table, or if the data sets are too few for a pass to mean anything.
        """
        if (table := self.calibration) is None:
            return None
        if np.any(abs(table["observed"] - table["probability"]) >= LARGEST_Z * table["se"]):
            return False
        return True if table["count"].sum() / len(self.models) >= FEWEST_CALIBRATING else None

    def _by_generator(self, criterion: str, by_set: bool, statistic: str) -> pd.DataFrame:
        levels = ["parameters", "generator"] if by_set else "generator"
        wins = self._wins(criterion).reindex(self.index)
        return wins.groupby(level=levels, sort=False).agg(statistic).rename_axis(columns="chosen")

    def _alarms(self) -> list[str]:
        messages = super()._alarms()
        if not self.n_pending and self.calibrated is False:
            messages.append(
                "The model probabilities are not calibrated: see .calibration. Check that each "
                "model draws its data from the same distribution that its density describes."
            )
        return messages

    def _notes(self) -> list[str]:
        return [*self._remarks, *super()._notes()]
