"""Pool an array or the rows of a DataFrame into a Table."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from occam_models.checks import report
from occam_models.design import Design
from occam_models.factors import Order
from occam_models.from_array import table_from_array
from occam_models.from_rows import table_from_rows
from occam_models.table import Table

type Names = str | Sequence[Hashable] | None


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
    design = Design(_names(factors), _names(response), trials, order, _names(absent), participant)
    read = table_from_rows if isinstance(data, pd.DataFrame) else table_from_array
    table = read(data, design)
    report(table)
    return table


def _names(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]
