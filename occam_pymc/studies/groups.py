"""Compare models within each participant, or within any other group of rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import joblib
import pandas as pd
import pymc as pm

from occam_pymc.options import Seed
from occam_pymc.studies.checkpoints import Location
from occam_pymc.studies.conduct import Conduct, check_build, with_evidence
from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.limits import check_units
from occam_pymc.studies.scoring import Job, Unit


def compare_groups(
    build: Callable[[pd.DataFrame], Mapping[str, pm.Model]],
    data: pd.DataFrame,
    by: str | Sequence[str],
    *,
    criteria: Collection[str] = (),
    keep_draws: bool = False,
    cores: int | None = None,
    checkpoint: Location = None,
    random_seed: Seed = None,
    **options: Any,
) -> GroupComparison:
    """Compare the same models in every group, and over all groups.

    A group that fails is recorded with its error, and the others finish.

    Parameters
    ----------
    build : callable
        Takes the rows of one group, and returns a dict of names and `pm.Model`s.
    data : DataFrame
    by : str or list of str
        The columns, or levels of the index, whose values define the groups.
    criteria : list of str, optional
        Scores to compute beside the evidence: "sse", "aic", "bic", "loo" or "waic".
    keep_draws : bool, default False
        Keep each fit's full `Evidence`, with its posterior draws.
    cores : int, optional
        The number of processes. By default all cores are used, unless the study is so short
        that starting them would slow it down. Within ``joblib.parallel_config("dask")``, the
        work goes to that cluster.
    checkpoint : path, optional
        A file for the result so far. The same call resumes from it.
    random_seed : int or Generator, optional
        Each fit's own seed comes from this one, its group's label and its model's name.
    **options
        The options of `compare`.

    Examples
    --------
    >>> import pandas as pd, pymc as pm, occam_pymc as oc
    >>> data = pd.DataFrame({"subject": [1, 1, 2, 2], "hits": [4, 15, 9, 10]})
    >>> def rates(rows, shape):
    ...     with pm.Model() as model:
    ...         pm.Binomial("y", n=20, p=pm.Uniform("rate", shape=shape), observed=rows["hits"])
    ...     return model
    >>> def build(rows):
    ...     return {"same": rates(rows, ()), "different": rates(rows, 2)}
    >>> oc.compare_groups(build, data, "subject", random_seed=1).winner.to_dict()
    {1: 'different', 2: 'same'}
    """
    check_build(build, "lambda rows: integration_models(rows, ...)")
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    units = [Unit(k, *group) for k, group in enumerate(_groups(data, names))]
    conduct = Conduct(
        GroupComparison,
        "compare_groups",
        with_evidence(criteria),
        keep_draws,
        cores,
        checkpoint,
        random_seed,
        options,
    )
    inputs = {} if checkpoint is None else {"data": _digest(data)}
    # A copy, so that a build that changes its rows gives the same models when it is called again.
    job = Job(conduct.settings, lambda rows: build(rows.copy()))
    return conduct.run(job, units, names, inputs)


def _groups(data: pd.DataFrame, names: list[str]) -> list[tuple[tuple[Any, ...], pd.DataFrame]]:
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data is a {type(data).__name__}. Pass a pandas DataFrame.")
    known = [*data.columns, *(name for name in data.index.names if name is not None)]
    if not names or not all(pd.api.types.is_hashable(name) and name in known for name in names):
        raise ValueError(f"by= must name columns of the data, which has {known}. It is {names}.")
    data = data.dropna(how="all")
    if data.empty:
        raise ValueError("data has no rows, so there are no groups to compare the models in.")
    grouped = data.groupby(names, observed=True)
    check_units(grouped.ngroups, GroupComparison.unit, "Check that by= names the right columns.")
    groups = list(grouped)
    if unlabelled := len(data) - sum(len(rows) for _, rows in groups):
        raise ValueError(
            f"{unlabelled:,} rows have no value for {names}, so they belong to no group. Fill "
            f"them in, or drop them with data.dropna(subset={names})."
        )
    return groups


def _digest(data: pd.DataFrame) -> dict[str, Any]:
    try:
        rows = pd.util.hash_pandas_object(data)
    except TypeError:  # Cells that hold lists or arrays.
        rows = pd.util.hash_pandas_object(data.map(joblib.hash))
    return {"columns": data.columns, "rows": rows.to_numpy()}
