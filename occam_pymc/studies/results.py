"""What all studies share: one score for each model on each group, data set or grid point."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from occam_pymc.arrays import normalised
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.presentable import Presentable

# Each criterion, and the sign that makes a higher score a better one.
SIGNS = {"evidence": 1, "sse": -1, "aic": -1, "bic": -1, "loo": 1, "waic": 1}
# Optima of nested models that are this close differ only by the optimiser's tolerance.
TIE = 1e-7
NAMED_IN_A_WARNING = 3


@dataclass(frozen=True, eq=False, repr=False)
class Study(Presentable):
    """The base of `GroupComparison`, `Recovery` and `Sensitivity`.

    A unit is what all models are compared on: a group, a data set or a grid point.

    Attributes
    ----------
    criteria : tuple of str
        The scores that were computed.
    prior_probabilities : dict
        Each model's probability before the data, in the order of the models.
    random_seed : int
        Passing it to the same call repeats the result, on any number of cores.
    draws : dict
        With ``keep_draws=True``, each model's `Evidence` by the position of its unit, as text.
        `evidence` looks one up by label.
    """

    unit: ClassVar[str] = "unit"

    criteria: tuple[str, ...]
    prior_probabilities: Mapping[str, float]
    random_seed: int
    draws: Mapping[str, Mapping[str, Evidence]]
    _labels: pd.DataFrame  # One row for each unit.
    _fits: pd.DataFrame  # One row for each unit and model that has been tried.
    _settings: Mapping[str, str]  # What a checkpoint must share with the call that resumes it.

    @property
    def models(self) -> list[str]:
        """The names of the models."""
        return list(self.prior_probabilities)

    @cached_property
    def index(self) -> pd.Index:
        """The label of each unit."""
        index = pd.MultiIndex.from_frame(self._labels)
        return index if index.nlevels > 1 else index.get_level_values(0)

    @property
    def log_evidence(self) -> pd.DataFrame:
        """Units by models. It is NaN where a fit failed, and -inf where the evidence is zero."""
        return self.scores("evidence")

    @property
    def se(self) -> pd.DataFrame:
        """The Monte Carlo standard errors of `log_evidence`."""
        return self._wide("se").astype(float)

    @property
    def reliable(self) -> pd.DataFrame:
        """Whether each `se` can be trusted."""
        return self._wide("reliable").eq(True)

    @property
    def probability(self) -> pd.DataFrame:
        """Each model's posterior probability, on the units that all models finished."""
        scores = self._merits("evidence")
        return pd.DataFrame(normalised(scores.to_numpy()), scores.index, scores.columns)

    @property
    def winner(self) -> pd.Series:
        """The most probable model, on the units that all models finished."""
        return self._merits("evidence").idxmax(axis=1).rename("winner")

    @property
    def failures(self) -> pd.DataFrame:
        """The `model` and `error` of each failure. No model is named if the whole unit failed."""
        failed = self._fits[self._fits["error"] != ""]
        return failed[["model", "error"]].set_axis(self.index[failed["unit"]])

    @property
    def n_pending(self) -> int:
        """The units that have not been tried. Only a checkpoint has any."""
        return len(self._labels) - self._fits["unit"].nunique()

    def scores(self, criterion: str = "evidence") -> pd.DataFrame:
        """Units by models: the log evidence, SSE, AIC, BIC, or the elpd of LOO or WAIC."""
        if criterion not in self.criteria:
            raise ValueError(
                f"This study has no scores for {criterion!r}, only for {list(self.criteria)}. "
                "Ask for it with criteria=."
            )
        return self._wide(criterion).astype(float)

    def evidence(self, label: Any, model: str) -> Evidence:
        """One model's full `Evidence` on one unit, posterior draws included."""
        kept = self.draws.get(str(self.index.get_loc(label)), {})
        if self._known(model) not in kept:
            raise ValueError(
                f"No draws of {model!r} were kept for {label!r}. Pass keep_draws=True, and see "
                ".failures."
            )
        return kept[model]

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was left out or cannot be trusted, and what to do about it."""
        return (*self._alarms(), *self._notes())

    def _known(self, model: str) -> str:
        if model not in self.models:
            raise KeyError(f"There is no model {model!r}. The models are {self.models}.")
        return model

    def _wide(self, column: str) -> pd.DataFrame:
        table = self._fits.pivot(index="unit", columns="model", values=column)
        table = table.reindex(index=range(len(self._labels)), columns=self.models)
        return table.set_axis(self.index)

    def _merits(self, criterion: str) -> pd.DataFrame:
        """Scores where higher is better, on the units where the models can be ranked."""
        merits = self.scores(criterion) * SIGNS[criterion]
        if criterion == "evidence":
            with np.errstate(divide="ignore"):
                merits += np.log(list(self.prior_probabilities.values()))
        return merits[merits.notna().all(axis=1) & (merits > -np.inf).any(axis=1)]

    def _wins(self, criterion: str) -> pd.DataFrame:
        """1 for the best model of each unit. Models that tie share it."""
        merits = self._merits(criterion)
        best = merits.max(axis=1)
        # A perfect fit has no size of its own, so that of a typical poor fit is added.
        typical = merits.abs()[np.isfinite(merits)].max(axis=1).median()
        slack = TIE * (best.abs() + typical) if SIGNS[criterion] < 0 else 0
        is_best = merits.ge(best - slack, axis=0)
        return is_best.div(is_best.sum(axis=1), axis=0)

    def _some(self, positions: Iterable[int]) -> str:
        """Such as "2 of 60 groups (7, 31)"."""
        labels = self.index[sorted(set(positions))].tolist()
        named = ", ".join(map(repr, labels[:NAMED_IN_A_WARNING]))
        more = ", ..." if len(labels) > NAMED_IN_A_WARNING else ""
        return f"{len(labels):,} of {len(self.index):,} {self.unit}s ({named}{more})"

    def _alarms(self) -> list[str]:
        """The warnings that a script must hear even if it only reads the numbers."""
        fits, messages = self._fits, []
        if self.n_pending:
            messages.append(
                f"This is a checkpoint: {self.n_pending:,} {self.unit}s are still to do. Repeat "
                "the call with the same checkpoint= to finish them."
            )
        if len(failed := fits[fits["error"] != ""]):
            messages.append(
                f"{self._some(failed['unit'])} failed, and the summaries leave them out for every "
                f"model. See .failures. The first error: {failed['error'].iloc[0]}"
            )
        for criterion in self.criteria:
            ranked = np.flatnonzero(self.index.isin(self._merits(criterion).index))
            if unranked := set(fits["unit"]) - set(failed["unit"]) - set(ranked):
                messages.append(
                    f"On {self._some(unranked)}, {criterion!r} cannot rank the models: one has no "
                    "score, or none makes the data possible. Its summaries leave them out."
                )
        for name, rows in fits[fits["error"] == ""].groupby("model", sort=False):
            is_zero = rows["evidence"] == -np.inf
            if is_zero.any():
                messages.append(
                    f"{name} has zero evidence on {self._some(rows['unit'][is_zero])}, and loses "
                    "there. Check that those data are possible under it."
                )
            if len(doubted := rows[rows["evidence"].notna() & ~rows["reliable"] & ~is_zero]):
                messages.append(
                    f"{name} has an unreliable evidence on {self._some(doubted['unit'])}, which "
                    "the summaries include. See .reliable, and raise max_evaluations."
                )
        return messages

    def _notes(self) -> list[str]:
        """What the fits had to say, once for all those that differ only in their numbers."""
        notes = self._fits.assign(note=self._fits["notes"].str.split("\n")).explode("note")
        notes = notes[notes["note"] != ""]
        kinds = notes["note"].astype(str).str.replace(r"[-\d.,]+", "", regex=True).to_numpy()
        return [
            f"{', '.join(rows['model'].unique())} on {self._some(rows['unit'])}: "
            f"{rows['note'].iloc[0]}"
            for _, rows in notes.groupby(kinds, sort=False)
        ]
