"""Do models explain the same data, and which of their observations are the same ones?"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from occam_pymc.arrays import Array
from occam_pymc.data.observations import Observations, Observed
from occam_pymc.errors import ModelError
from occam_pymc.reading.measures import Measure

MEASURES = {
    Measure.MASS: "probabilities",
    Measure.DENSITY: "densities",
    Measure.DENSITY_ON_A_SURFACE: "densities on a constrained surface",
}


def check_same_data(data: Mapping[str, Observations]) -> None:
    """Raise unless all models hold the same observed values, in whatever arrangement."""
    tables = {name: _sorted_values(d) for name, d in data.items() if d.variables}
    for (a, first), (b, second) in combinations(tables.items(), 2):
        # A Potential may hold the data that a model seems to lack.
        if len(first) != len(second) and (data[a].unchecked or data[b].unchecked):
            continue
        if cause := _difference(first, second):
            raise ModelError(
                f"Models {a!r} and {b!r} do not explain the same data, so their evidences cannot "
                f"be compared: {cause}"
            )


def _sorted_values(data: Observations) -> Array:
    table = np.concatenate(
        [np.c_[v.values[v.seen], v.trials[v.seen], v.measure[v.seen]] for v in data.variables]
    )
    return table[np.lexsort(table.T[::-1])]


def _equal(first: Array, second: Array) -> bool:
    """Equal but for rounding, whatever the unit of the data."""
    if first.shape != second.shape:
        return False
    sizes = np.abs(first[np.isfinite(first) & (first != 0)])
    typical = np.median(sizes) if len(sizes) else 0.0
    is_same = np.isclose(first, second, rtol=1e-12, atol=1e-14 * typical, equal_nan=True)
    # A float32 copy is forgiven, but large counts that differ by one still differ.
    if not is_same.all() and not np.array_equal([first, second], np.rint([first, second]), True):
        with np.errstate(over="ignore"):
            is_same |= (first.astype("float32") == second) | (second.astype("float32") == first)
    return bool(is_same.all())


def _difference(first: Array, second: Array) -> str | None:
    if len(first) != len(second):
        return (
            f"one has {len(first):,} observed values and the other {len(second):,}. Give both the "
            "same rows, and either counts or single trials, in the same form."
        )
    if not _equal(first[:, 0], second[:, 0]):
        return (
            "their observed values differ. Give both the same values on the same scale; for "
            "example, use LogNormal on y in place of Normal on log(y)."
        )
    counts, others = (table[~np.isnan(table[:, 1])] for table in (first, second))
    if np.array_equal(counts[:, 0], others[:, 0]) and np.any(counts[:, 1] != others[:, 1]):
        return "their numbers of trials differ. Give both the same n."
    clash = (first[:, 2] != second[:, 2]) & (first[:, 2] * second[:, 2] > 0)
    if clash.any():
        kinds = [MEASURES[Measure(int(table[clash][0, 2]))] for table in (first, second)]
        return (
            f"one gives {kinds[0]} where the other gives {kinds[1]}. Make both likelihoods "
            "discrete or both continuous, with the same censoring."
        )
    return None


def pairing(reference: Observations, other: Observations) -> Array | None:
    """For each seen observation of `reference`, its position among those of `other`.

    Observations pair by their labels, or else by standing in the same order. None if they do
    neither: equal values alone do not say which is which.
    """
    names = [variable.name for variable in other.variables]
    theirs = list(range(len(names)))
    if sorted(names) == sorted(variable.name for variable in reference.variables):
        theirs = [names.index(variable.name) for variable in reference.variables]
    if len(theirs) != len(reference.variables):
        mine, others = (_in_sequence(data) for data in (reference, other))
        return np.arange(len(mine)) if _same_units(mine, others) else None
    starts = np.cumsum([0, *(variable.seen_units.sum() for variable in other.variables)])
    parts = [
        _pair_variable(mine, other.variables[k])
        for mine, k in zip(reference.variables, theirs, strict=True)
    ]
    if any(part is None for part in parts):
        return None
    return np.concatenate([part + starts[k] for part, k in zip(parts, theirs, strict=True)])


def group_pairing(data: Sequence[Observations], labels: Sequence[Array]) -> Array | None:
    """Like `pairing`, for the groups that two models' `labels` form, in order of appearance.

    Groups pair by label, provided that each holds the same values in both models.
    """
    mine, theirs = (pd.Index(pd.unique(names)) for names in labels)
    order = theirs.get_indexer(mine)
    if len(mine) != len(theirs) or np.any(order < 0):
        return None
    (groups, values), (their_groups, their_values) = (
        _sorted_by_group(observations, mine.get_indexer(names))
        for observations, names in zip(data, labels, strict=True)
    )
    return order if np.array_equal(groups, their_groups) and _equal(values, their_values) else None


def _sorted_by_group(data: Observations, groups: Array) -> tuple[Array, Array]:
    """The group and the value of all that was seen, given the group of each observation."""
    sizes = np.concatenate([v.by_unit(v.seen).sum(axis=1)[v.seen_units] for v in data.variables])
    groups = np.repeat(groups, sizes)
    values = np.concatenate([v.values[v.seen] for v in data.variables])
    order = np.lexsort([values, groups])
    return groups[order], values[order]


def _units(variable: Observed) -> Array:
    """The values and their trials, as `(seen observations, values of each, 2)`."""
    parts = [variable.by_unit(array) for array in (variable.values, variable.trials)]
    return np.stack(parts, axis=-1)[variable.seen_units]


def _same_units(first: Array, second: Array) -> bool:
    """Trials count only where both models state them."""
    return _equal(first[..., 0], second[..., 0]) and not np.any(
        np.abs(first[..., 1] - second[..., 1]) > 0
    )


def _in_sequence(data: Observations) -> Array:
    """All variables in turn. If their observations differ in width, it matches no other."""
    units = [_units(variable) for variable in data.variables]
    is_even = len({part.shape[1] for part in units}) == 1
    return np.concatenate(units) if is_even else np.empty((0, len(units), 2))


def _pair_variable(mine: Observed, theirs: Observed) -> Array | None:
    order = np.arange(theirs.seen_units.sum())
    dims = mine.dims[: mine.unit_ndim]
    if dims and set(dims) == set(theirs.dims[: theirs.unit_ndim]):
        labels, their_labels = (unit_labels(variable, dims) for variable in (mine, theirs))
        if their_labels.is_unique and len(labels) == len(their_labels):
            found = their_labels.get_indexer(labels)
            order = found if np.all(found >= 0) else order
    return order if _same_units(_units(mine), _units(theirs)[order]) else None


def unit_labels(variable: Observed, dims: tuple[str, ...]) -> pd.MultiIndex:
    """The labels along `dims` of each seen observation."""
    where = np.unravel_index(np.flatnonzero(variable.seen_units), variable.unit_shape)
    columns = []
    for dim in dims:
        positions, labels = where[variable.dims.index(dim)], variable.coords.get(dim)
        is_labelled = labels is not None and labels.shape == (
            variable.values.shape[variable.dims.index(dim)],
        )
        columns.append(labels[positions] if is_labelled and labels is not None else positions)
    return pd.MultiIndex.from_arrays(columns, names=dims)
