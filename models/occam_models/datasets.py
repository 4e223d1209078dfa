"""The data sets that ship with the package. ``data/NOTICE.md`` has their credit and licences."""

from importlib.resources import files

import pandas as pd


def load_asi_ashi(experiment: str = "1a") -> pd.DataFrame:
    """Load how often listeners heard "ashi" rather than "asi", pooled over listeners.

    The data are from Cummings, Karboga, Yang & Jaeger, "Compensation in audiovisual speech
    perception". Missed trials and the listeners whom the authors excluded are left out.

    Parameters
    ----------
    experiment : {"1a", "1c"}
        They have 60 and 57 listeners, and use different sounds.

    Returns
    -------
    DataFrame
        12 rows: ``visual`` (an ordered Categorical, "s" then "sh"), ``audio`` (1 to 6, from
        "asi" to "ashi"), ``n_ashi`` and ``n_trials``.

    Examples
    --------
    >>> from occam_models import load_asi_ashi
    >>> load_asi_ashi().shape
    (12, 4)
    """
    rows = _read("asi_ashi.csv")
    if experiment not in set(rows["experiment"]):
        raise ValueError(f"There is no experiment {experiment!r}. Choose '1a' or '1c'.")
    rows = rows[rows["experiment"] == experiment].drop(columns="experiment")
    visual = pd.CategoricalDtype(["s", "sh"], ordered=True)
    return rows.astype({"visual": visual}).reset_index(drop=True)


def load_nosofsky_1989() -> pd.DataFrame:
    """Load group totals for 16 stimuli under four category structures (Nosofsky, 1989).

    Returns
    -------
    DataFrame
        64 rows: ``condition``, ``stimulus``, its coordinates ``angle`` and ``size``,
        ``trained_category`` (0, 1, or empty for a transfer stimulus), ``n_category1`` and
        ``n_trials``.

    Examples
    --------
    >>> from occam_models import load_nosofsky_1989
    >>> load_nosofsky_1989().shape
    (64, 7)
    """
    return _read("nosofsky_1989.csv")


def load_kruschke_1993() -> pd.DataFrame:
    """Load the category choices of 40 subjects for 8 stimuli (Kruschke, 1993).

    Returns
    -------
    DataFrame
        320 rows: ``subject``, ``stimulus``, its coordinates ``dim1`` and ``dim2``, its
        ``category`` (1 or 2), ``n_category1`` and ``n_trials``.

    Examples
    --------
    >>> from occam_models import load_kruschke_1993
    >>> load_kruschke_1993().shape
    (320, 7)
    """
    return _read("kruschke_1993.csv")


def _read(name: str) -> pd.DataFrame:
    with (files("occam_models") / "data" / name).open("rb") as file:
        return pd.read_csv(file)
