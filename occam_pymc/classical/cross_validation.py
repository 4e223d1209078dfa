"""Cross-validation by refitting: K folds, a held-out set, whole groups, or forward in time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.classical import arguments
from occam_pymc.classical.folds import hold_out, split
from occam_pymc.classical.held_out import Scores, score_folds
from occam_pymc.comparison.model_sets import constants_of
from occam_pymc.comparison.predictive.alignment import labels_by_model
from occam_pymc.comparison.predictive.tables import error_of_sum
from occam_pymc.data.observations import Observations, read_observations
from occam_pymc.data.same_data import pairing
from occam_pymc.errors import ModelError
from occam_pymc.evidences.progress import progress_bar
from occam_pymc.options import Seed, derived_seed, read_options, resolve_seed
from occam_pymc.presentable import Presentable
from occam_pymc.reading import CompiledModel
from occam_pymc.threads import using_cores

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOOKFold


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Presentable):
    """The result of `cross_validate`. Index it by a model's name for ArviZ's `ELPDData`.

    Attributes
    ----------
    table : DataFrame
        One row for each model, best first. `elpd` sums the log predictive densities of the
        held-out observations, one at a time; `se` is its error over data sets, and `mc_se` its
        Monte Carlo error. `elpd_diff` and `elpd_diff_se` are paired, against the best. `p` is the
        effective number of parameters. `elpd_joint`, with `joint_mc_se`, predicts each fold whole.
    pointwise : DataFrame
        The terms of `elpd`, with a column for each model, by position and fold.
    folds : DataFrame
        The terms of `elpd_joint`, with a column for each model.
    n_draws : int
        The posterior draws of one fit.
    warnings : tuple of str
    random_seed : int
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    folds: pd.DataFrame
    n_draws: int
    warnings: tuple[str, ...]
    random_seed: int

    def __getitem__(self, name: str) -> ELPDDataLOOKFold:
        from arviz_stats.utils import ELPDDataLOOKFold  # Slow to import.

        if name not in self.table.index:
            raise KeyError(f"There is no model {name!r}. The models are {list(self.table.index)}.")
        row, positions = self.table.loc[name], self.pointwise.index.get_level_values(0)
        return ELPDDataLOOKFold(
            elpd=float(row["elpd"]),
            se=float(row["se"]),
            p=float(row["p"]),
            n_samples=self.n_draws,
            n_data_points=len(positions),
            scale="log",
            warning=not row["reliable"],
            good_k=None,  # type: ignore[arg-type]  # As in ArviZ's own K-fold results.
            elpd_i=xr.DataArray(self.pointwise[name].to_numpy(), [positions]),
            n_folds=len(self.folds),
        )

    @property
    def elpd_data(self) -> dict[str, ELPDDataLOOKFold]:
        """Every model's `ELPDData`, ready for `az.compare`."""
        return {name: self[name] for name in self.table.index}


def cross_validate(
    models: Mapping[str, pm.Model] | pm.Model,
    *,
    folds: int | None = None,
    by: Any = None,
    held_out: Any = None,
    forward: bool = False,
    cores: int | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> CrossValidation:
    """Fit each model to part of the data, and score its predictions of the rest.

    Parameters
    ----------
    models : dict or pm.Model
        Models of the same data, by name. All get the same folds.
    folds : int, optional
        By default, one for each observation or group if there are at most 20, and otherwise 10.
    by : str, array or dict, optional
        Keep groups together, such as participants or conditions. Give the name of a dim or of a
        `pm.Data`, an array of labels, or a dict of these by observed variable.
    held_out : array or list, optional
        Predict just one set: a boolean mask over the observations or, with `by`, a list of labels.
    forward : bool, default False
        Cut the observations, or the sorted labels of `by`, into `folds` + 1 blocks, and predict
        each from those before it.
    cores : int, optional
        As in `evidence`.
    random_seed : int or Generator, optional
        It fixes the folds and the fits.
    **options
        The options of `evidence`, except `idata`. They apply to each fit.

    Examples
    --------
    >>> import occam_models as om, occam_pymc as oc
    >>> models = om.retention_models([1, 3, 6, 9], [94, 77, 40, 26], trials=100)
    >>> result = oc.cross_validate(models, held_out=[False, False, False, True], random_seed=1)
    >>> result.table.index[0]
    'exponential'
    """
    settings, seed = read_options(options, "cross_validate"), resolve_seed(random_seed)
    if held_out is not None and (folds is not None or forward):
        raise ValueError("held_out= makes the only fold, so leave out folds= and forward=.")
    members = arguments.read_for_evidence(models, settings)
    data = {name: _observations(model) for name, model in members.items()}
    rows = _paired_rows(data)
    first = next(iter(members))

    labels = np.arange(len(rows[first]))
    if held_out is not None and by is None:
        masks = held_out.values() if isinstance(held_out, Mapping) else [held_out]
        if any(np.asarray(mask).dtype != bool for mask in masks):
            raise ValueError("Without by=, held_out must be a mask of True and False.")
        by, held_out = held_out, [True]
    if by is not None:
        constants = {name: constants_of(model) for name, model in members.items()}
        labels = labels_by_model(data, constants, by)[first]
    if held_out is None:
        plan = split(labels, folds, bool(forward), arguments.stream(seed, "folds"))
    else:
        plan = hold_out(labels, held_out)

    scores, groups = {}, None if by is None else labels
    for name, model in members.items():
        with progress_bar(model.label, settings) as bar, using_cores(cores):
            own_seed = derived_seed(seed, name)
            scores[name] = score_folds(
                model, rows[name], plan, groups, settings, own_seed, bar.update
            )
    messages = [f"{name}: {text}" for name, s in scores.items() for text in s.doubts + s.cautions]
    arguments.warn(messages)
    if not forward and any(v.uses_history for d in data.values() for v in d.variables):
        messages.append(
            "Earlier responses are predictors, so held-out ones still inform the fit of later "
            "trials. Use forward=True, or hold out whole participants."
        )
    scored = np.flatnonzero(plan.codes >= 0)
    fold_names = pd.Index(plan.names, name="fold")
    index = pd.MultiIndex.from_arrays(
        [pd.Index(scored, name="observation"), fold_names[plan.codes[scored]]]
    )
    pointwise = pd.DataFrame({name: s.elpd[scored] for name, s in scores.items()}, index)
    joint = pd.DataFrame({name: s.joint for name, s in scores.items()}, fold_names)
    table = _table(pointwise, scores)
    return CrossValidation(table, pointwise, joint, scores[first].n_draws, tuple(messages), seed)


def _observations(model: CompiledModel) -> Observations:
    data = read_observations(model, model.start.draw(1, np.random.default_rng(0))[0])
    if data.no_pointwise:
        raise ModelError(
            f"{model.label} cannot be cross-validated, because {data.no_pointwise}. Write the "
            "likelihood with one term for each observation, with pm.CustomDist if need be."
        )
    return data


def _paired_rows(data: Mapping[str, Observations]) -> dict[str, Array]:
    """Each model's pointwise terms, in the order of the first model's observations."""
    rows, (first, reference) = {}, next(iter(data.items()))
    for name, own in data.items():
        if (order := pairing(reference, own)) is None:
            raise ModelError(
                f"Models {first!r} and {name!r} arrange their observations differently, and no "
                "labels pair them, so they cannot share folds. Give both the same dims and coords."
            )
        rows[name] = np.flatnonzero(own.rows)[order]
    return rows


def _table(pointwise: pd.DataFrame, scores: Mapping[str, Scores]) -> pd.DataFrame:
    def error(terms: pd.Series) -> float:
        is_known = len(terms) > 1 and np.isfinite(terms).all()
        return error_of_sum(terms.to_numpy()) if is_known else np.nan

    totals = pointwise.sum().sort_values(ascending=False)
    rows = []
    for name, elpd in totals.items():
        score, difference = scores[name], pointwise[name] - pointwise[totals.index[0]]
        rows.append(
            {
                "elpd": elpd,
                "se": error(pointwise[name]),
                "mc_se": score.se,
                "elpd_diff": difference.sum(),
                "elpd_diff_se": error(difference),
                "p": score.lppd - elpd,
                "elpd_joint": score.joint.sum(),
                "joint_mc_se": score.joint_se,
                "reliable": not score.doubts,
            }
        )
    return pd.DataFrame(rows, pd.Index(totals.index, name="model"))
