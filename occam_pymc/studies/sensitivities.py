"""The result of `sensitivity`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from occam_pymc.studies.results import Study

CLEAR_MARGIN = 2.0  # In standard errors.


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Study):
    """The evidence of each model over a grid of settings.

    `log_evidence`, `se`, `reliable` and `probability` are DataFrames, grid points by models.
    Their index has one level for each setting.
    """

    unit: ClassVar[str] = "grid point"

    def log_bayes_factor(self, a: str, b: str) -> pd.DataFrame:
        """The log Bayes factor for `a` over `b` at each grid point: `value`, `se`, `reliable`."""
        scores, se, reliable = self.log_evidence, self.se, self.reliable
        return pd.DataFrame(
            {
                "value": scores[self._known(a)] - scores[self._known(b)],
                "se": np.hypot(se[a], se[b]) * (a != b),
                "reliable": reliable[a] & reliable[b],
            }
        )

    @property
    def table(self) -> pd.DataFrame:
        """At each grid point, the `winner`, the `runner_up` and the log Bayes factor between them.

        `clear` says that the winner's lead is more than twice its Monte Carlo error.
        """
        merits = self._merits("evidence")
        kept, rows = self.index.isin(merits.index), np.arange(len(merits))[:, None]
        pair = np.argsort(-merits.to_numpy(), axis=1, kind="stable")[:, :2][:, [0, -1]]
        merit, score, se, reliable = (
            table.to_numpy()[rows, pair].T
            for table in (merits, self.log_evidence[kept], self.se[kept], self.reliable[kept])
        )
        columns = {
            "winner": merits.columns[pair[:, 0]],
            "runner_up": merits.columns[pair[:, 1]],
            "log_bf": score[0] - score[1],
            "log_bf_se": np.hypot(*se),
            "reliable": reliable.all(axis=0),
            "clear": merit[0] - merit[1] > CLEAR_MARGIN * np.hypot(*se),
        }
        return pd.DataFrame(columns, merits.index)

    @property
    def winner_changes(self) -> bool:
        """Whether different models win at different grid points."""
        return self.winner.nunique() > 1

    def _notes(self) -> list[str]:
        messages, table = [], self.table
        if self.winner_changes:
            counts = ", ".join(f"{name} wins {n}" for name, n in self.winner.value_counts().items())
            messages.append(
                f"The winner depends on the settings ({counts} of {len(table)} grid points). "
                "Report the range, or argue for one setting."
            )
        if len(self.models) > 1 and len(close := table.index[~table["clear"]]):
            messages.append(
                f"At {self._some(np.flatnonzero(self.index.isin(close)))}, the winner's lead is "
                "within Monte Carlo error. Treat it as a tie, or lower target_se."
            )
        return [*messages, *super()._notes()]
