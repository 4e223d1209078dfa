"""From the nodes of a file back to a result. Each type of node has one method here."""

import datetime
from typing import Any

import h5netcdf
import numpy as np
import pandas as pd
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.storage.schema import RECORDS, UnknownContent


class Reader:
    def __init__(self, file: h5netcdf.File) -> None:
        self._file = file
        self._results: dict[int, Any] = {}
        self._builders: dict[str, Any] = {
            "record": self._record,
            "same": lambda id: self._results[id],
            "tuple": lambda items: tuple(items),
            "dict": lambda items: dict(items),
            "array": self._array,
            "range_index": lambda bounds, name: pd.RangeIndex(*bounds, name=name),
            "multi_index": lambda levels: pd.MultiIndex.from_arrays(levels),
            "index": _index,
            "series": _series,
            "frame": _frame,
            "categorical": pd.Categorical.from_codes,
            "extension": lambda values, dtype: pd.array(values, dtype=dtype),
            "dataset": _dataset,
            "data_array": lambda name, dataset: next(iter(dataset.values())).rename(name),
            "tree": lambda name, groups: xr.DataTree.from_dict(dict(groups), name=name),
            "missing": lambda time: pd.NaT if time else pd.NA,
            "timestamp": lambda text: pd.Timestamp(text),
            "duration": lambda text: pd.Timedelta(text),
            "date": lambda text: datetime.date.fromisoformat(text),
            "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
            "interval": lambda ends, closed: pd.Interval(*ends, closed=closed),
            "bytes": lambda hex: bytes.fromhex(hex),
        }

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        parts = dict(node)
        if (name := parts.pop("type")) not in self._builders:
            raise UnknownContent(f"a value of type {name!r}")
        if name != "record":
            parts = {key: self.read(part) for key, part in parts.items()}
        return self._builders[name](**parts)

    def _record(
        self, kind: str, fields: dict[str, Any], id: int | None = None, versions: Any = None
    ) -> Any:
        if kind not in RECORDS:
            raise UnknownContent(f"a result of kind {kind!r}")
        value = RECORDS[kind].build({name: self.read(node) for name, node in fields.items()})
        if id is not None:
            value.__dict__["_versions"] = versions
            self._results[id] = value
        return value

    def _array(self, dtype: str, shape: list[int], items: Any = None, stored: str = "") -> Array:
        values = self._file[stored][...] if stored else items
        if (kind := np.dtype(dtype).kind) == "O":
            return np.fromiter(values, dtype=object).reshape(shape)
        if kind in "Mm":
            return np.asarray(values, dtype="int64").view(dtype).reshape(shape)
        return np.asarray(values, dtype=dtype).reshape(shape)


def _index(values: Any, name: Any) -> pd.Index:
    return pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)


def _series(values: Any, index: pd.Index, name: Any, attrs: dict) -> pd.Series:
    series = pd.Series(values, index, dtype=values.dtype, name=name)
    series.attrs = attrs
    return series


def _frame(columns: list[Any], header: pd.Index, index: pd.Index, attrs: dict) -> pd.DataFrame:
    by_position = {k: pd.Series(values, dtype=values.dtype) for k, values in enumerate(columns)}
    frame = pd.DataFrame(by_position, index=range(len(index)))
    frame.index, frame.columns, frame.attrs = index, header, attrs
    return frame


def _dataset(variables: list, coords: list, attrs: dict, stacked: dict) -> xr.Dataset:
    def by_name(entries: list) -> dict:
        return {name: (dims, values, notes) for name, dims, notes, values in entries}

    dataset = xr.Dataset(by_name(variables), by_name(coords), attrs)
    return dataset.set_index(stacked) if stacked else dataset
