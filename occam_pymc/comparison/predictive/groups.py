"""Which observations are left out together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.data.observations import Observations, Observed
from occam_pymc.data.same_data import unit_labels


def group_labels(
    data: Observations, by: Any, constants: Mapping[str, xr.DataArray]
) -> Array | None:
    """The label of each seen observation, or None if `by` does not fit these data.

    `by` names a dim or a `pm.Data`, or holds labels: an array, or one for each variable's name.
    """
    parts = []
    for variable in data.variables:
        given = by.get(variable.name) if isinstance(by, Mapping) else by
        if isinstance(given, str) and given in variable.dims[: variable.unit_ndim]:
            parts.append(unit_labels(variable, (given,)).get_level_values(0).to_numpy())
            continue
        given = constants.get(given) if isinstance(given, str) else given
        if given is None or (labels := _spread(np.asarray(given), variable)) is None:
            return None
        parts.append(labels)
    labels = np.concatenate(parts)
    if pd.isna(labels).any():
        raise ValueError("Some observations have no label to group them by. Label each one.")
    return labels


def _spread(labels: Array, variable: Observed) -> Array | None:
    shape = variable.unit_shape
    if labels.ndim == len(shape) and all(
        n in (1, m) for n, m in zip(labels.shape, shape, strict=True)
    ):
        return np.broadcast_to(labels, shape).ravel()[variable.seen_units]
    if labels.shape == variable.seen_units.shape:
        return labels[variable.seen_units]
    return None


def observation_names(data: Observations, positions: Array) -> list[str]:
    """Such as "rt[17] = 0.21", for these positions among the seen observations."""
    names, start = [], 0
    for variable in data.variables:
        units, dims = np.flatnonzero(variable.seen_units), variable.dims[: variable.unit_ndim]
        for k in positions[(positions >= start) & (positions < start + len(units))] - start:
            place = f"[{', '.join(map(str, unit_labels(variable, dims)[k]))}]" if dims else ""
            values = variable.by_unit(variable.values)[units[k]]
            shown = ", ".join(f"{value:.4g}" for value in values[:3]) + ", ..." * (len(values) > 3)
            names.append(f"{variable.name}{place} = {shown if len(values) == 1 else f'({shown})'}")
        start += len(units)
    return names
