"""The result of `compare_groups`."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from occam_pymc.evidences.evidence import Estimate
from occam_pymc.options import derived_seed
from occam_pymc.studies.random_effects import RandomEffects, random_effects
from occam_pymc.studies.results import Study


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison(Study):
    """The evidence of each model in each group, and what the groups say together.

    `log_evidence`, `se`, `reliable` and `probability` are DataFrames, groups by models. All
    summaries are over `included`, the groups that every model finished.
    """

    unit: ClassVar[str] = "group"

    @cached_property
    def included(self) -> pd.Index:
        """The groups that the summaries cover."""
        return self._merits("evidence").index

    def log_bayes_factor(self, a: str, b: str) -> Estimate:
        """The log Bayes factor for "all groups follow `a`" over "all groups follow `b`"."""
        pair, kept = [self._known(a), self._known(b)], self.index.isin(self.included)
        first, second = self.log_evidence.loc[kept, pair].sum().tolist()
        reliable = bool(self.reliable.loc[kept, pair].all(axis=None))
        if a == b:
            return Estimate(0.0, 0.0, reliable)
        return Estimate(first - second, float(np.linalg.norm(self.se.loc[kept, pair])), reliable)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each model, best summed evidence first, never rounded.

        `log_evidence` is summed over the groups, and `log_bf` is against the best sum. `wins`
        counts the groups that the model wins. The other columns are those of `random_effects`.
        """
        kept = self.index.isin(self.included)
        total = self.log_evidence[kept].sum().sort_values(ascending=False, kind="stable")
        factors = [self.log_bayes_factor(name, total.index[0]) for name in total.index]
        table = total.to_frame("log_evidence").assign(
            se=np.sqrt((self.se[kept] ** 2).sum()),
            log_bf=[factor.value for factor in factors],
            log_bf_se=[factor.se for factor in factors],
            reliable=self.reliable[kept].all(),
            wins=self.winner.value_counts().reindex(total.index, fill_value=0),
        )
        return table.join(self.random_effects)

    @property
    def random_effects(self) -> pd.DataFrame:
        """What follows if each group may have its own model.

        `frequency` is the expected share of the population that follows a model, with its
        posterior SD. `exceedance` is the probability that it is the most frequent, with its
        Monte Carlo error. `protected_exceedance` allows that all may be equally frequent.
        """
        return self._random_effects.table

    @property
    def omnibus_risk(self) -> float:
        """The posterior probability that all models are equally frequent, from even odds."""
        return self._random_effects.omnibus_risk

    @cached_property
    def _random_effects(self) -> RandomEffects:
        rng = np.random.default_rng(derived_seed(self.random_seed, "random effects"))
        return random_effects(self.log_evidence[self.index.isin(self.included)], rng)

    def _alarms(self) -> list[str]:
        return [*self._lookalikes(), *super()._alarms(), *self._odd_shapes()]

    def _lookalikes(self) -> list[str]:
        """They are not merged, because identifiers such as "aB3" and "Ab3" can be two people."""
        keys = self._labels.astype(object).map(_plain_spelling)
        alike = np.flatnonzero(keys.duplicated(keep=False))
        if not len(alike):
            return []
        return [
            f"The labels of {self._some(alike)} differ only in spaces, letter case or the way a "
            "number is written, and each is a group of its own. If they are one group, correct "
            "the column, as with .astype(str).str.strip().str.lower() or pandas.to_numeric."
        ]

    def _odd_shapes(self) -> list[str]:
        odd, example = list[int](), ""
        for name, rows in self._fits[self._fits["shapes"] != ""].groupby("model", sort=False):
            usual = rows["shapes"].mode().iloc[0]
            if len(others := rows[rows["shapes"] != usual]):
                odd += others["unit"].tolist()
                example = example or f"{name} has {others['shapes'].iloc[0]}, not {usual}"
        if not odd:
            return []
        return [
            f"Parameter shapes differ from the usual ones in {self._some(odd)}: {example}. "
            "That changes the prior. If a group only lacks a level, declare the levels, as an "
            "ordered Categorical does."
        ]


def _plain_spelling(label: Any) -> str:
    text = " ".join(unicodedata.normalize("NFC", str(label)).casefold().split())
    whole = re.fullmatch(r"0*(\d+)(\.0*)?", text)
    return whole[1] if whole else text
