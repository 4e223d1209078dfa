"""Responses and trials, checked and turned into a count for each possible response."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occam_models.columns import read_counts, read_numbers, refuse
from occam_models.notices import notify

NO_RESPONSES = "The data hold no responses. Check any filter that was applied to them."
BINARY_CURE = (
    "A response is 0 or 1, and empty if it was missed: recode it with Series.map. For counts, "
    "pass trials=. For more than two responses, pass a column of counts for each."
)


def read_outcomes(responses: Sequence[pd.Series], trials: pd.Series | None) -> NDArray:
    """Return counts with a row for each entry and a column for each response, NaN if missed.

    A single column of responses gives two: the response and its alternative.
    """
    if len(responses) > 1:
        return _several_responses(responses, trials)
    (response,) = responses
    if trials is None:
        chosen = read_numbers(response, BINARY_CURE)
        wrong = ~np.isin(chosen, [0, 1]) & ~np.isnan(chosen)
        refuse(wrong, response, f"which is not 0 or 1. {BINARY_CURE}")
        return np.column_stack([chosen, 1 - chosen])
    chosen, total = read_counts(response), read_counts(trials)
    refuse(
        np.isnan(total) & ~np.isnan(chosen),
        trials,
        "where there is a count. Fill in the number of trials, or drop the row.",
    )
    refuse(chosen > total, response, "which is more than its trials. Check both numbers.")
    return np.column_stack([chosen, total - chosen])


def find_answered(outcomes: NDArray) -> NDArray[np.bool_]:
    """Return which rows of `read_outcomes` were not missed. Some must hold a trial."""
    if not np.nansum(outcomes):
        raise ValueError(NO_RESPONSES)
    return ~np.isnan(outcomes[:, 0])


def report_missed(missed: NDArray[np.bool_], unit: str) -> None:
    """Say how many entries are left out."""
    if missed.any():
        notify(f"Left out {missed.sum():,} of {missed.size:,} {unit}, which have no response.")


def _several_responses(responses: Sequence[pd.Series], trials: pd.Series | None) -> NDArray:
    counts = np.column_stack([read_counts(response) for response in responses])
    blank = np.isnan(counts)
    for response, its_blanks in zip(responses, blank.T, strict=True):
        refuse(
            its_blanks & ~blank.all(axis=1),
            response,
            "where other responses have counts. Write 0 if it was never given.",
        )
    if trials is not None:
        refuse(
            np.abs(read_counts(trials) - counts.sum(axis=1)) > 0,
            trials,
            "which is not the sum of the responses. Give every response a count, or leave "
            "out trials=.",
        )
    return counts
