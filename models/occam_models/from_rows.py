"""Pool the rows of a DataFrame into a Table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occam_models.columns import Label, check_same_index, distinct, find_column, listed
from occam_models.design import Design, check_distinct, trials_for_each
from occam_models.factors import column_factor, column_participants
from occam_models.responses import find_answered, read_outcomes, report_missed
from occam_models.table import Table


def table_from_rows(rows: pd.DataFrame, design: Design) -> Table:
    """Add up the trials or counts of all rows that belong to the same cell."""
    if not design.factors or not design.responses:
        raise ValueError(
            f"A DataFrame needs factors= and response=, from {listed(rows.columns)}. If it is "
            "already a table with one cell for each condition, pass its .to_numpy()."
        )
    named_trials = design.trials if isinstance(design.trials, str) else None
    check_distinct([design.participant, *design.factors, *design.responses, named_trials])
    columns = [find_column(rows, name) for name in design.factors]
    responses = [find_column(rows, name) for name in design.responses]
    outcomes = read_outcomes(responses, _trials_column(rows, design.trials))
    answered = find_answered(outcomes)

    settings = design.settings([str(name) for name in design.factors])
    axes = [column_factor(c, *each, answered) for c, each in zip(columns, settings, strict=True)]
    factors, places = zip(*axes, strict=True)
    participants: tuple[Label, ...] = ()
    if design.participant is not None:
        participants, who = column_participants(find_column(rows, design.participant), answered)
        places = (who, *places)
    coords = design.coords(factors, participants)

    pooled = np.zeros((*map(len, coords.values()), outcomes.shape[1]))
    np.add.at(pooled, tuple(place[answered] for place in places), outcomes[answered])
    report_missed(~answered & _has_entries(columns), "rows")
    return design.table(pooled, factors, coords)


def _trials_column(rows: pd.DataFrame, trials: Any) -> pd.Series | None:
    if trials is None:
        return None
    if isinstance(trials, str):
        return find_column(rows, trials)
    check_same_index({"the data": rows, "trials=": trials})
    return pd.Series(trials_for_each(trials, (len(rows),)), rows.index, name="trials")


def _has_entries(columns: list[pd.Series]) -> NDArray[np.bool_]:
    """Tell trials that were missed from the empty rows of a spreadsheet."""
    filled = [pd.notna(entries)[codes] for codes, entries in map(distinct, columns)]
    return np.any(filled, axis=0)
