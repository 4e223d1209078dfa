"""Columns as pandas reads them from people's files, turned into clean labels and numbers."""

import math
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Label = int | float | str

# pandas knows these, but not once a space or `astype(str)` has got to them.
BLANKS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL"})
TRUTH = {"false": False, "true": True}


def tidy(value: Any) -> Label | None:
    """Return one entry as a number, as text without stray spaces, or as None if it is blank."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if pd.isna(value) is True or text in BLANKS:
        return None
    if text.casefold() in TRUTH:
        return TRUTH[text.casefold()]
    if "_" in text:  # Python would read the label "1_2" as 12.
        return text
    if text.isdecimal():  # Long identifiers would lose digits as floats.
        return int(text)
    try:
        number = float(text.replace("−", "-"))
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    # Rounding makes 0.1 + 0.2 and 0.3 the same level.
    number = number if number.is_integer() else float(f"{number:.12g}")
    return int(number) if number.is_integer() else number


def folded(label: Any) -> Any:
    """Return the form under which spellings that differ only in case are equal."""
    return label.casefold() if isinstance(label, str) else label


def find_column(rows: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column or index level called `name`, forgiving spaces and letter case."""
    headers = [*rows.columns, *(n for n in rows.index.names if n is not None and n not in rows)]
    matches = [header for header in headers if header == name] or [
        header for header in headers if folded(tidy(header)) == folded(tidy(name))
    ]
    if len(matches) > 1:
        raise ValueError(f"Several columns are called {name!r}. Drop or rename all but one.")
    if not matches:
        cure = "Name one of those"
        if len(rows.columns) == 1 or any(str(h).startswith("Unnamed: ") for h in headers):
            cure += ", or check sep= and skiprows= where the file is read"
        raise ValueError(f"There is no column {name!r}. The data have {listed(headers)}. {cure}.")
    if matches[0] in rows:
        return rows[matches[0]].rename(name)
    return pd.Series(rows.index.get_level_values(matches[0]), index=rows.index, name=name)


def check_same_index(given: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows would be paired by position against their labels."""
    indexes = {n: v.index for n, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (first, a), (second, b) in pairwise(indexes.items()):
        if not a.equals(b):
            raise ValueError(
                f"{second} has another index than {first}, so their rows may not match. Take "
                "both from one DataFrame, or pass its .to_numpy() to pair them by position."
            )


def distinct(column: pd.Series) -> tuple[NDArray[np.intp], list[Label | None]]:
    """Return each row's position in a list of tidied entries, so that each is tidied once."""
    codes, entries = pd.factorize(column, use_na_sentinel=False)
    return codes, [tidy(entry) for entry in entries.to_numpy()]


def read_numbers(column: pd.Series, cure: str = "Correct it, or leave it empty.") -> NDArray:
    """Return a column as finite floats, with NaN where it is blank."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        refuse(np.isinf(values), column, f"which is not finite. {cure}")
        return values
    codes, entries = distinct(column)
    is_text = np.array([isinstance(entry, str) for entry in entries], dtype=bool)
    refuse(is_text[codes], column, f"which is not a number. {comma_cure(entries) or cure}")
    return np.array(entries, dtype=float)[codes]


def read_counts(column: pd.Series) -> NDArray:
    """Return a column as whole numbers from 0 up, in floats, with NaN where it is blank."""
    values = read_numbers(column)
    # A count recovered as proportion times trials carries rounding error.
    whole = np.round(values)
    refuse(
        (np.abs(values - whole) > 1e-4) | (whole < 0),
        column,
        "but a count is a whole number from 0 up. Multiply proportions by their trials and "
        "round them; leave missing counts empty.",
    )
    return whole


def comma_cure(entries: Iterable[Label | None]) -> str:
    """Return the cure for decimal commas, if they are all that keeps entries from being numbers."""
    texts = [entry for entry in entries if isinstance(entry, str)]
    if texts and not any(isinstance(tidy(text.replace(",", ".")), str) for text in texts):
        return 'Read the file with decimal="," or thousands=",", whichever the comma means.'
    return ""


def refuse(bad: NDArray[np.bool_], column: pd.Series, reason: str) -> None:
    """Raise an error that shows the first bad entry of a column, if there is one."""
    if bad.any():
        first = column.iloc[[bad.argmax()]]
        (place,), (value,) = first.index.tolist(), first.tolist()
        shown = "nothing" if tidy(value) is None else repr(value)
        others = f" (the first of {bad.sum():,} such entries)" if bad.sum() > 1 else ""
        raise ValueError(f"{column.name!r} holds {shown} at index {place!r}{others}, {reason}")


def listed(items: Iterable[Any], most: int = 20) -> str:
    """Write items as a Python list, cut short if there are many."""
    items = list(items)
    return f"[{', '.join(map(repr, items[:most]))}{', ...' if len(items) > most else ''}]"
