"""Observed and predicted responses, pooled into the cells of a design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from occam_pymc.arrays import Array
from occam_pymc.comparison.model_sets import constants_of
from occam_pymc.comparison.predictive.groups import group_labels
from occam_pymc.data.observations import Observations, Observed
from occam_pymc.display.plots.draws import predicted_responses
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.reading.measures import Measure

MOST_LEVELS = 40
MOST_CURVES = 12
N_BINS = 20
RESPONSE = "response"


@dataclass(frozen=True)
class Cells:
    """`table` has `observed`, `predicted`, `low` and `high`, and the levels `x`, `hue` and `row`.

    `names` says what each level stands for. Without an `x`, cells are bins of the prediction.
    `x` is an ordered Categorical only where it makes sense to join its levels.
    """

    table: pd.DataFrame
    names: Mapping[str, str]
    unit: str


def pooled_cells(
    result: Evidence, var_name: str | None, roles: Mapping[str, Any], prob: float
) -> Cells:
    position = _position(result, var_name)
    variable = result._observations.variables[position]
    has_own_x, roles = roles.get("x") is not None, _default_roles(variable, roles)
    levels = {role: _levels(result, variable, role, by) for role, by in roles.items()}
    if not has_own_x and list(levels) == ["x"] and _is_numbering(levels["x"].categories):
        levels["x"] = levels["x"].as_unordered()
    names = {role: _name(by, role) for role, by in roles.items()}
    values, weights, categories = _by_unit(variable, predicted_responses(result, position))
    tables = [
        _pool(values[..., k], weights, levels, prob, _is_discrete(variable)).assign(response=name)
        for k, name in enumerate(categories)
    ]
    table = pd.concat(tables, ignore_index=True)
    table[RESPONSE] = pd.Categorical(table[RESPONSE], categories)
    if len(categories) > 1:
        names[RESPONSE] = (variable.dims[variable.unit_ndim :] or [variable.name])[-1]
    is_pooled = len(tables[0]) < len(weights)
    unit = "proportion of " if _is_counted(variable) else "mean of " * is_pooled
    return Cells(table, names, unit + variable.name)


def _position(result: Evidence, var_name: str | None) -> int:
    names = [variable.name for variable in result._observations.variables]
    if not names:
        raise ValueError("The likelihood is a Potential, so there are no responses to draw.")
    if var_name is not None and var_name not in names:
        raise ValueError(f"There is no observed variable {var_name!r}. Use one of {names}.")
    return 0 if var_name is None else names.index(var_name)


def _default_roles(variable: Observed, given: Mapping[str, Any]) -> dict[str, Any]:
    """Of the last two axes, the longer runs along x and the other gets a curve for each level."""
    roles = {role: by for role, by in given.items() if by is not None}
    if "x" in roles:
        return roles
    taken = [by for by in roles.values() if isinstance(by, str)]
    sizes = dict(zip(variable.dims, variable.unit_shape, strict=False))
    free = [dim for dim, size in sizes.items() if dim not in taken and size <= MOST_LEVELS][-2:]
    if free := sorted(free, key=sizes.__getitem__):
        roles["x"] = free.pop()
    elif not sizes:
        roles["x"] = pd.Series([""], name=" ")
    if free and sizes[free[0]] <= MOST_CURVES:
        roles.setdefault("hue", free[0])
    return roles


def _name(by: Any, role: str) -> str:
    return by if isinstance(by, str) else str(getattr(by, "name", None) or "x" * (role == "x"))


def _levels(result: Evidence, variable: Observed, role: str, by: Any) -> pd.Categorical:
    constants = constants_of(result)
    labels = group_labels(Observations((variable,), np.empty(0)), by, constants)
    if labels is None:
        raise ValueError(
            f"{role}= does not fit {variable.name!r}, whose shape is {variable.unit_shape}. Pass "
            f"one of {[*variable.dims[: variable.unit_ndim], *constants]}, or an array with a "
            "label for each observation."
        )
    if isinstance(getattr(by, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(labels, dtype=by.dtype).remove_unused_categories()
    order = pd.Index(pd.unique(labels)).infer_objects()
    if isinstance(by, str) and np.ndim(variable.coords.get(by, 0)) == 1:
        # The first level may be unseen in the first row.
        order = pd.Index(variable.coords[by]).intersection(order, sort=False)
    kind = order.dtype.kind
    return pd.Categorical(
        labels, order.sort_values() if kind in "biufmM" else order, ordered=kind in "iufmM"
    )


def _is_numbering(levels: pd.Index) -> bool:
    """Consecutive whole numbers may be no more than the names of stimuli or items."""
    return levels.dtype.kind in "iu" and levels.max() - levels.min() < len(levels)


def _is_counted(variable: Observed) -> bool:
    return not np.isnan(variable.trials[variable.seen]).any()


def _is_discrete(variable: Observed) -> bool:
    return bool(np.all(variable.measure[variable.seen] == Measure.MASS))


def _by_unit(variable: Observed, draws: Array) -> tuple[Array, Array, list[Any]]:
    """Values as `(1 + draws, seen units, responses)` with the data first, and units' trials."""
    seen = variable.seen_units
    values = np.concatenate([variable.values[None], draws]).reshape(len(draws) + 1, len(seen), -1)
    values, categories = values[:, seen], list(range(values.shape[-1]))
    if variable.values.ndim == variable.unit_ndim + 1:
        categories = list(variable.coords.get(variable.dims[-1], categories))
    if not _is_counted(variable):
        return values, np.ones(seen.sum()), categories
    trials = variable.trials.reshape(len(seen), -1)[seen, 0]
    if np.all(trials == 1) and values.max() > 1:  # Categorical responses have no mean.
        categories = list(range(int(values.max()) + 1))
        values = values == categories
    return values, trials, categories


def _pool(
    values: Array, trials: Array, levels: Mapping[str, Any], prob: float, is_discrete: bool
) -> pd.DataFrame:
    centre = np.mean if is_discrete else np.median  # A continuous prediction may have no mean.
    keys = pd.DataFrame(levels, range(len(trials)))
    if "x" not in levels:
        # Other draws than those that are shown, or their noise would look like misfit.
        ranking, values = values[1::2], values[::2]
        ranks = pd.Series(centre(ranking, axis=0) / trials).rank(method="first") - 1
        keys["bin"] = ranks * N_BINS // len(ranks)
    groups = keys.groupby(list(keys), observed=True)
    summing = sparse.csr_array((np.ones(len(keys)), (groups.ngroup(), keys.index)))
    pooled = summing @ values.T / (summing @ trials)[:, None]
    low, high = np.quantile(pooled[:, 1:], [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    columns = {"observed": pooled[:, 0], "predicted": centre(pooled[:, 1:], axis=1)}
    return pd.DataFrame(columns | {"low": low, "high": high}, groups.size().index).reset_index()
