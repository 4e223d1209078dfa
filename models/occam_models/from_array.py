"""Name the axes of an array of counts, which makes it a Table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occam_models.columns import folded, listed, tidy
from occam_models.design import Design, check_distinct, trials_for_each
from occam_models.factors import axis_factor
from occam_models.responses import find_answered, read_outcomes, report_missed
from occam_models.table import Table


def table_from_array(data: Any, design: Design) -> Table:
    """The axes are the participants (if any), each factor, and the responses (if listed)."""
    cells = _with_response_axis(_as_array(data), design)
    shape = cells.shape[:-1]
    sizes = shape[design.participant is not None :]
    names = [str(name) for name in design.factors] or [f"factor_{i + 1}" for i in range(len(sizes))]
    if not sizes or len(sizes) != len(names):
        raise ValueError(
            f"The counts have shape {np.shape(data)}, which does not fit the factors "
            f"{listed(names)}. Give each factor one axis, after that of any participants."
        )
    check_distinct([design.participant, *names])
    settings = design.settings(names)
    factors = [axis_factor(n, size, *s) for n, size, s in zip(names, sizes, settings, strict=True)]
    if isinstance(data, pd.Series):
        if isinstance(design.trials, pd.Series):
            _check_not_rearranged(data.index, design.trials.index, "trials=")
        if pd.api.types.is_list_like(settings[0][0]):
            _check_not_rearranged(data.index, factors[0].labels, "order=")
    coords = design.coords(factors, range(shape[0]))

    index, trials = pd.MultiIndex.from_product(list(map(range, shape))), design.trials
    outcomes = read_outcomes(
        [pd.Series(part.ravel(), index, name="counts") for part in np.moveaxis(cells, -1, 0)],
        None if trials is None else pd.Series(trials_for_each(trials, shape), index, name="trials"),
    )
    report_missed(~find_answered(outcomes), "cells")
    return design.table(np.nan_to_num(outcomes).reshape(*shape, -1), factors, coords)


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


def _with_response_axis(counts: NDArray, design: Design) -> NDArray:
    n_responses = len(design.responses)
    if n_responses > 1:
        if counts.shape[-1] != n_responses:
            raise ValueError(
                f"The counts have shape {counts.shape}, but response= lists {n_responses} "
                "responses. Put one count for each on the last axis."
            )
        return counts
    if design.trials is None or isinstance(design.trials, str):
        raise ValueError(
            "An array of counts needs trials=, as one number or one for each cell. If its last "
            "axis holds the responses, label them with response=[...]."
        )
    return counts[..., None]


def _check_not_rearranged(index: pd.Index, others: Iterable[Any], argument: str) -> None:
    """An array is read by position, but `groupby` and `value_counts` each sort in their own way."""
    has, wanted = ([folded(tidy(label)) for label in labels] for labels in (index, others))
    if has != wanted and set(has) == set(wanted):
        raise ValueError(
            f"The counts are in the order {listed(index)}, but {argument} has {listed(others)}. "
            "Put both in one order with .loc, or pass a DataFrame with factors= and response=."
        )
