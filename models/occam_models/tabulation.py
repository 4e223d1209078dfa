"""Pool an array or the rows of a DataFrame into a Table."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from occam_models.checks import report
from occam_models.columns import Label, distinct, find_column, listed
from occam_models.factors import (
    Factor,
    FactorOrder,
    Order,
    axis_factor,
    check_known,
    column_factor,
    column_participants,
    for_each_factor,
)
from occam_models.notices import notify
from occam_models.responses import read_outcomes
from occam_models.table import RESPONSE_DIM, Table

type Names = str | Sequence[Hashable] | None
type Coords = dict[str, tuple[Label, ...]]

MAX_CELLS = 1_000_000


def tabulate(
    data: pd.DataFrame | ArrayLike,
    *,
    factors: Names = None,
    response: Names = None,
    trials: str | ArrayLike | None = None,
    order: Order = "increasing",
    absent: Names = None,
    participant: str | None = None,
) -> Table:
    """Pool responses into the cells of a factorial design.

    Parameters
    ----------
    data : DataFrame or array_like
        Rows of trials or of counts, or an array of counts with one axis for each factor.
    factors : str or list of str
        The columns of the factors. For an array, optional names for its axes, which are
        otherwise ``factor_1``, ``factor_2`` and so on.
    response : str or list of str
        A column of 0 and 1, a column of counts (with `trials`), or a column of counts for
        each possible response. For an array, a list labels a last axis of responses.
    trials : str, int or array_like, optional
        The trials behind each count: a column, or numbers.
    order : {"increasing", "decreasing", None} or dict, default "increasing"
        How support for the response runs over the levels; None leaves it unordered. A dict
        sets this by factor, and can also list the levels from least to most support.
    absent : str or list of str, optional
        Factors whose cue was sometimes not presented. That is an empty level in a DataFrame,
        and the last entry along the factor's axis in an array.
    participant : str, optional
        The column of participants, who then get cells of their own. For an array, the name
        of a first axis of participants.

    Returns
    -------
    Table
        With ``counts``, ``trials``, ``levels``, ``coords`` and ``dims``.

    Examples
    --------
    >>> from occam_models import load_asi_ashi, tabulate
    >>> table = tabulate(
    ...     load_asi_ashi(), factors=["visual", "audio"], response="n_ashi", trials="n_trials"
    ... )
    >>> table.levels
    {'visual': ('s', 'sh'), 'audio': (1, 2, 3, 4, 5, 6)}
    """
    read = _from_rows if isinstance(data, pd.DataFrame) else _from_array
    table = read(
        data, _names(factors), _names(response), trials, order, _names(absent), participant
    )
    report(table)
    return table


def _from_rows(
    rows: pd.DataFrame,
    names: list[Any],
    responses: list[Any],
    trials: Any,
    order: Order,
    absent: list[Any],
    participant: str | None,
) -> Table:
    if not names or not responses:
        raise ValueError(
            f"A DataFrame needs factors= and response=, from {listed(rows.columns)}. If it is "
            "already a table with one cell for each condition, pass its .to_numpy()."
        )
    _check_distinct([participant, *names, *responses, trials if isinstance(trials, str) else None])
    columns = [find_column(rows, name) for name in names]
    outcomes = read_outcomes(
        [find_column(rows, name) for name in responses], _trials_column(rows, trials)
    )
    answered = _answered(outcomes)
    settings = _settings([str(name) for name in names], order, absent, outcomes.shape[1])
    factors, places = zip(
        *(
            column_factor(c, *setting, answered)
            for c, setting in zip(columns, settings, strict=True)
        ),
        strict=True,
    )
    coords = {factor.name: factor.labels for factor in factors}
    if participant is not None:
        labels, who = column_participants(find_column(rows, participant), answered)
        coords, places = {str(participant): labels, **coords}, (who, *places)

    pooled = np.zeros((*_shape(coords), outcomes.shape[1]))
    np.add.at(pooled, tuple(place[answered] for place in places), outcomes[answered])
    _report_missed(~answered & _has_entries(columns), "rows")
    return _table(pooled, factors, coords, responses)


def _from_array(
    data: Any,
    names: list[Any],
    responses: list[Any],
    trials: Any,
    order: Order,
    absent: list[Any],
    participant: str | None,
) -> Table:
    counts, several = _as_array(data), len(responses) > 1
    if not several and (trials is None or isinstance(trials, str)):
        raise ValueError(
            "An array of counts needs trials=, as one number or one for each cell. If its last "
            "axis holds the responses, label them with response=[...]."
        )
    if several and counts.shape[-1:] != (len(responses),):
        raise ValueError(
            f"The counts have shape {counts.shape}, but response= lists {len(responses)} "
            "responses. Put one count for each on the last axis."
        )
    cells = counts if several else counts[..., None]
    shape = cells.shape[:-1]
    sizes = shape[participant is not None :]
    names = [str(name) for name in names] or [f"factor_{i + 1}" for i in range(len(sizes))]
    if not sizes or len(sizes) != len(names):
        raise ValueError(
            f"The counts have shape {counts.shape}, which does not fit the factors "
            f"{listed(names)}. Give each factor one axis, after that of any participants."
        )
    _check_distinct([participant, *names])
    settings = _settings(names, order, absent, len(responses))
    factors = [axis_factor(n, size, *s) for n, size, s in zip(names, sizes, settings, strict=True)]
    coords = {factor.name: factor.labels for factor in factors}
    if participant is not None:
        coords = {str(participant): tuple(range(shape[0])), **coords}

    index = pd.MultiIndex.from_product([range(size) for size in _shape(coords)])
    outcomes = read_outcomes(
        [pd.Series(part.ravel(), index, name="counts") for part in np.moveaxis(cells, -1, 0)],
        None if trials is None else pd.Series(_spread(trials, shape), index, name="trials"),
    )
    _report_missed(~_answered(outcomes), "cells")
    return _table(np.nan_to_num(outcomes).reshape(*shape, -1), factors, coords, responses)


def _table(
    outcomes: NDArray, factors: Sequence[Factor], coords: Coords, responses: list[Any]
) -> Table:
    outcomes = outcomes.astype(np.int64)
    counts, trials = outcomes[..., 0], outcomes.sum(axis=-1)
    participant = next(iter(coords)) if len(coords) > len(factors) else None
    if len(responses) > 2:
        _check_distinct([*coords, RESPONSE_DIM])
        counts, coords = outcomes, {**coords, RESPONSE_DIM: tuple(map(str, responses))}
    return Table(counts, trials, tuple(factors), participant, coords)


def _names(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _check_distinct(names: list[Any]) -> None:
    names = [name for name in names if name is not None]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} has two roles. Give each column or axis only one.")


def _settings(
    names: list[str], order: Order, absent: list[Any], n_responses: int
) -> list[tuple[FactorOrder, bool]]:
    """Return each factor's order, and whether its cue can be absent."""
    if len(names) > 1 and not isinstance(order, str | Mapping | None):
        raise ValueError(
            f"order= must say which factor it means: write order={{{names[0]!r}: ..., ...}}."
        )
    orders = for_each_factor(order, names, "order", default="increasing")
    if n_responses > 2 and any(each is not None for each in orders):
        raise ValueError(
            f"With {n_responses} responses, support cannot rise for all of them over a "
            "factor's levels. Pass order=None."
        )
    absent = [str(name) for name in absent]
    check_known(absent, names, "absent")
    return [(each, name in absent) for name, each in zip(names, orders, strict=True)]


def _shape(coords: Coords) -> tuple[int, ...]:
    sizes = {name: len(labels) for name, labels in coords.items()}
    if (n_cells := math.prod(sizes.values())) > MAX_CELLS:
        raise ValueError(
            f"Crossing {sizes} gives {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Use "
            "fewer factors, or bin their levels."
        )
    return tuple(sizes.values())


def _as_array(data: Any) -> NDArray:
    if isinstance(data, pd.Series) and data.index.nlevels > 1:
        raise ValueError(
            "A Series with several index levels is not a table of counts. Pass its "
            ".reset_index() with factors= and response=."
        )
    counts = np.ma.asarray(data)
    if counts.ndim == 0:
        raise ValueError(
            f"The data must be a DataFrame or an array of counts, not a {type(data).__name__}. "
            "Read a file with pandas first."
        )
    return np.ma.filled(counts.astype(object), np.nan) if np.ma.is_masked(counts) else counts.data


def _trials_column(rows: pd.DataFrame, trials: Any) -> pd.Series | None:
    if trials is None:
        return None
    if isinstance(trials, str):
        return find_column(rows, trials)
    if isinstance(trials, pd.Series) and not trials.index.equals(rows.index):
        raise ValueError("trials= has another index than the data. Make it a column, and name it.")
    return pd.Series(_spread(trials, (len(rows),)), rows.index, name="trials")


def _spread(trials: ArrayLike, shape: tuple[int, ...]) -> NDArray:
    try:
        return np.broadcast_to(trials, shape).ravel()
    except ValueError:
        raise ValueError(
            f"trials= has shape {np.shape(trials)}, but the counts have {shape}. Give one "
            "number, or one for each count."
        ) from None


def _answered(outcomes: NDArray) -> NDArray[np.bool_]:
    if not np.nansum(outcomes):
        raise ValueError("The data hold no responses. Check any filter that was applied to them.")
    return ~np.isnan(outcomes[:, 0])


def _has_entries(columns: list[pd.Series]) -> NDArray[np.bool_]:
    """Tell trials that were missed from the empty rows of a spreadsheet."""
    filled = [pd.notna(entries)[codes] for codes, entries in map(distinct, columns)]
    return np.any(filled, axis=0)


def _report_missed(missed: NDArray[np.bool_], unit: str) -> None:
    if missed.any():
        notify(f"Left out {missed.sum():,} of {missed.size:,} {unit}, which have no response.")
