"""Several models on the same data: Bayes factors and probabilities, beside LOO and WAIC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from occam_pymc.arrays import Array, normalised
from occam_pymc.comparison.averaging import AcrossModels
from occam_pymc.comparison.model_sets import Member, constants_of, data_of, read_models
from occam_pymc.comparison.predictive.alignment import Predictions, labels_by_model, predict
from occam_pymc.comparison.predictive.tables import arviz_table, totals, waic_warnings
from occam_pymc.evidences.evidence import (
    Estimate,
    Evidence,
    announce,
    check_room_to_store,
    evidence_of,
)
from occam_pymc.evidences.progress import progress_bar
from occam_pymc.options import Seed, derived_seed, read_options, resolve_seed
from occam_pymc.presentable import Presentable
from occam_pymc.private_names import LOO, WAIC
from occam_pymc.threads import using_cores

type Probabilities = Mapping[str, float] | Sequence[float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Presentable, AcrossModels):
    """The result of `compare`. Index it by a model's name for that model's `Evidence`.

    Attributes
    ----------
    evidences : dict
        Each model's `Evidence`, by name.
    prior_probabilities : dict
        Each model's probability before the data.
    random_seed : int
        Passing it to `compare` with the same models and options repeats the result.
    """

    evidences: Mapping[str, Evidence]
    prior_probabilities: Mapping[str, float]
    random_seed: int
    _predictions: Predictions

    def __getitem__(self, name: str) -> Evidence:
        if name not in self.evidences:
            raise KeyError(f"There is no model {name!r}. The models are {list(self.evidences)}.")
        return self.evidences[name]

    def log_bayes_factor(self, a: str, b: str) -> Estimate:
        """The log Bayes factor for model `a` over model `b`."""
        first, second = self[a], self[b]
        se = 0.0 if first is second else float(np.hypot(first.se, second.se))
        return Estimate(
            first.log_evidence - second.log_evidence, se, first.reliable and second.reliable
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each model, best evidence first, never rounded."""
        names = sorted(self.evidences, key=lambda name: -self[name].log_evidence)
        factors = [self.log_bayes_factor(name, names[0]) for name in names]
        with np.errstate(divide="ignore"):
            log_priors = np.log([self.prior_probabilities[name] for name in names])
        table = pd.DataFrame(
            {
                "log_evidence": [self[name].log_evidence for name in names],
                "se": [self[name].se for name in names],
                "log_bf": [factor.value for factor in factors],
                "log_bf_se": [factor.se for factor in factors],
                "probability": normalised(log_priors + [factor.value for factor in factors]),
                "reliable": [self[name].reliable for name in names],
            },
            index=pd.Index(names, name="model"),
        )
        predictive = totals(self._predictions.scores, self._predictions.paired).reindex(table.index)
        flags = predictive[["loo_reliable", "waic_reliable"]].eq(True)
        return table.join(predictive.astype(float).assign(**flags))

    @cached_property
    def loo(self) -> pd.DataFrame:
        """ArviZ's comparison table for LOO, over the models whose observations pair."""
        return self._arviz_table(LOO)

    @cached_property
    def waic(self) -> pd.DataFrame:
        """ArviZ's comparison table for WAIC, over the models whose observations pair."""
        return self._arviz_table(WAIC)

    @property
    def pointwise(self) -> Mapping[str, pd.DataFrame]:
        """Each model's LOO and WAIC terms, with Pareto k and whether a point was refitted."""
        return self._predictions.scores

    @property
    def warnings(self) -> tuple[str, ...]:
        """What to know about the table: each model's warnings, and why a cell is empty."""
        messages = [f"{name}: {text}" for name, e in self.evidences.items() for text in e.warnings]
        if hidden := [name for name, e in self.evidences.items() if e._observations.unchecked]:
            messages.append(
                f"The likelihood of {', '.join(map(repr, hidden))} holds a Potential, so it could "
                "not be checked that the models explain the same data. Make sure that they do, "
                "with every constant kept."
            )
        if improper := next(iter(self.evidences.values())).improper:
            messages.append(
                f"The prior on {', '.join(map(repr, improper))} is improper, so only differences "
                "between log evidences are meaningful."
            )
        return (*messages, *self._predictions.notes, *waic_warnings(self._predictions.scores))

    def _arviz_table(self, kind: str) -> pd.DataFrame:
        scores = {name: self._predictions.scores[name] for name in self._predictions.paired}
        sizes = next(iter(self.evidences.values())).idata["posterior"].sizes
        return arviz_table(scores, kind, sizes["chain"] * sizes["draw"])


def compare(
    models: Mapping[str, pm.Model | Evidence],
    *,
    prior_probabilities: Probabilities = None,
    loo_by: Any = None,
    cores: int | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> Comparison:
    """Compare models of the same data by their evidence, LOO and WAIC.

    Parameters
    ----------
    models : dict
        Maps names to `pm.Model`s or to finished `Evidence`s.
    prior_probabilities : dict or sequence, optional
        Each model's probability before the data, or weights in proportion. Equal by default.
    loo_by : str, array or dict, optional
        Leave out groups of observations, such as participants. Give the name of a dim or of a
        `pm.Data`, an array of labels, or a dict of these by observed variable.
    cores : int, optional
        As in `evidence`.
    random_seed : int or Generator, optional
        Each model's own seed comes from this one and its name.
    **options
        The options of `evidence`, except `idata`.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> def rates(shape):
    ...     with pm.Model() as model:
    ...         pm.Binomial("y", n=20, p=pm.Uniform("rate", shape=shape), observed=[4, 15])
    ...     return model
    >>> result = oc.compare({"same": rates(()), "different": rates(2)}, random_seed=1)
    >>> result.table.index[0]
    'different'
    """
    settings, seed = read_options(options, "compare"), resolve_seed(random_seed)
    members = read_models(models, settings)
    priors = read_probabilities(prior_probabilities, list(members))
    labels = labels_of(members, loo_by)
    for member in members.values():
        if not isinstance(member, Evidence):
            check_room_to_store(member, settings)
    evidences = {}
    for name, member in members.items():
        if not isinstance(member, Evidence):
            with using_cores(cores):
                member = evidence_of(member, settings, derived_seed(seed, name))
            announce(member, f"Model {name!r}")
        evidences[name] = member
    with progress_bar("LOO", settings) as bar, using_cores(cores):
        return Comparison(evidences, priors, seed, predict(evidences, labels, bar.update))


def labels_of(members: Mapping[str, Member], by: Any) -> dict[str, Array]:
    """Each model's group labels, or none if single observations are left out."""
    if by is None:
        return {}
    data = {name: data_of(member) for name, member in members.items()}
    return labels_by_model(data, {name: constants_of(m) for name, m in members.items()}, by)


def read_probabilities(given: Probabilities, names: list[str]) -> dict[str, float]:
    if given is None:
        given = [1.0] * len(names)
    if isinstance(given, Mapping | pd.Series):
        given = [given[name] for name in names] if set(given.keys()) == set(names) else []
    weights = np.asarray(given, dtype=float)
    if weights.shape != (len(names),) or not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise ValueError(
            f"prior_probabilities must give each of {names} a number from 0 up, and not all 0."
        )
    return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))
