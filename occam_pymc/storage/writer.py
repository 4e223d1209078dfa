"""A result as a tree of JSON nodes, with its large arrays set aside for netCDF."""

import datetime
import re
from collections.abc import Hashable, Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.presentable import Presentable
from occam_pymc.storage.schema import RECORDS

OWN_GROUP = "/occam_pymc"
KINDS = {record.cls: (kind, record) for kind, record in RECORDS.items()}
LARGEST_INLINE = 1_000  # A netCDF variable takes as long to write as this many numbers in JSON.
# netCDF reserves slashes, control characters, a leading dot or space, and a trailing space.
RESERVED = re.compile(r"[/%\x00-\x1f\x7f\ud800-\udfff]|^[. ]| $")


class Writer:
    """Collects `groups` (xarray objects, by path) and `arrays` (other large arrays, by name)."""

    def __init__(self) -> None:
        self.groups: dict[str, xr.Dataset] = {}
        self.arrays: dict[str, xr.Variable] = {}
        self._results: dict[int, int] = {}

    def write(self, value: Any, path: str = "") -> Any:
        """The node for `value`. Any xarray object in it becomes a group at or below `path`."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        match value:
            case None | bool() | int() | float() | str():
                return value
            case _ if type(value) in KINDS:
                return self._record(value, path)
            case list() | tuple():
                items = [self.write(item, f"{path}/{k}") for k, item in enumerate(value)]
                return items if isinstance(value, list) else _node("tuple", items=items)
            case xr.DataTree():
                groups = {
                    name: self._dataset(node.to_dataset(inherit=False), _below(path, name))
                    for name, node in value.subtree_with_keys
                }
                return _node("tree", name=value.name, groups=list(map(list, groups.items())))
            case xr.Dataset():
                return self._dataset(value, path)
            case xr.DataArray():
                key = "values" if value.name is None or value.name in value.coords else value.name
                dataset = self._dataset(value.to_dataset(name=key), path)
                return _node("data_array", name=self.write(value.name), dataset=dataset)
            case Mapping():
                pairs = value.items()
                items = [[self.write(k), self.write(v, f"{path}/{_safe(k)}")] for k, v in pairs]
                return _node("dict", items=items)
            case np.ndarray():
                return self._array(value)
            case pd.DataFrame() | pd.Series() | pd.Index():
                return self._pandas(value)
        return self._label(value)

    def _record(self, value: Any, path: str) -> Any:
        kind, record = KINDS[type(value)]
        extras = {}
        if isinstance(value, Presentable):
            # One evidence under two names has no error against itself, and must stay one.
            if id(value) in self._results:
                return _node("same", id=self._results[id(value)])
            self._results[id(value)] = len(self._results)
            extras = {"id": self._results[id(value)], "versions": value._versions}
        # ArviZ looks for the posterior at the top of a result's group.
        fields = {
            name: self.write(item, path if name == "idata" else f"{path}/{name}")
            for name, item in record.fields_of(value).items()
        }
        return _node("record", kind=kind, fields=fields, **extras)

    def _array(self, array: Array) -> Any:
        node = _node("array", dtype=array.dtype.str, shape=array.shape)
        if array.dtype.kind in "Mm":
            array = array.view("int64")
        if _is_numeric(array) and array.size > LARGEST_INLINE:
            name = f"array_{len(self.arrays)}"
            self.arrays[name] = xr.Variable(f"{name}_element", array.ravel())
            return node | {"stored": f"{OWN_GROUP}/{name}"}
        return node | {"items": [self.write(item) for item in array.ravel().tolist()]}

    def _pandas(self, value: Any) -> Any:
        match value:
            case pd.RangeIndex():
                bounds = [value.start, value.stop, value.step]
                return _node("range_index", bounds=bounds, name=self.write(value.name))
            case pd.MultiIndex():
                levels = [self.write(value.get_level_values(k)) for k in range(value.nlevels)]
                return _node("multi_index", levels=levels)
            case pd.Index():
                return _node("index", values=self._column(value), name=self.write(value.name))
        common = {"index": self.write(value.index), "attrs": self.write(value.attrs)}
        if isinstance(value, pd.Series):
            name = self.write(value.name)
            return _node("series", values=self._column(value), name=name, **common)
        columns = [self._column(column) for _, column in value.items()]
        return _node("frame", header=self.write(value.columns), columns=columns, **common)

    def _column(self, column: Any) -> Any:
        if isinstance(column.dtype, np.dtype):
            return self._array(column.to_numpy())
        if isinstance(column.dtype, pd.CategoricalDtype):
            array = column.array
            parts = {"codes": self._array(array.codes), "categories": self.write(array.categories)}
            return _node("categorical", ordered=bool(array.ordered), **parts)
        values = self._array(column.to_numpy(dtype=object))
        return _node("extension", dtype=str(column.dtype), values=values)

    def _dataset(self, dataset: xr.Dataset, path: str) -> Any:
        stacked = {
            dim: list(index.names)
            for dim, index in dataset.indexes.items()
            if isinstance(index, pd.MultiIndex) and dim in dataset.dims
        }
        dataset = dataset.reset_index(list(stacked)) if stacked else dataset
        while (path or "/") in self.groups:  # The keys 1 and "1" both lead here.
            path += "_"
        nodes: dict[str, list[Any]] = {"variables": [], "coords": []}
        stored: dict[str, dict[str, xr.Variable]] = {"variables": {}, "coords": {}}
        for name, variable in dataset.variables.items():
            role, array = "coords" if name in dataset.coords else "variables", variable.to_numpy()
            if _is_numeric(array):
                place = f"{path}/{_safe(name)}"
                values = _node("array", dtype=array.dtype.str, shape=array.shape, stored=place)
            else:  # netCDF would change the type, so its copy is only for other programs.
                values, array = self._array(array), _readable(array)
            stored[role][_safe(name)] = xr.Variable(list(map(_safe, variable.dims)), array)
            details = [name, list(variable.dims), variable.attrs]
            nodes[role].append([*map(self.write, details), values])
        notes = {_safe(k): _readable(v).item() for k, v in dataset.attrs.items() if type(v) is str}
        self.groups[path or "/"] = xr.Dataset(stored["variables"], stored["coords"], notes)
        return _node(
            "dataset", attrs=self.write(dataset.attrs), stacked=self.write(stacked), **nodes
        )

    def _label(self, value: Any) -> Any:
        """The rarer things that participants, sessions and conditions are labelled with."""
        if value is pd.NA or value is pd.NaT:
            return _node("missing", time=value is pd.NaT)
        match value:
            case datetime.datetime() | np.datetime64():
                return _node("timestamp", text=pd.Timestamp(value).isoformat())
            case datetime.timedelta() | np.timedelta64():
                return _node("duration", text=pd.Timedelta(value).isoformat())
            case datetime.date():
                return _node("date", text=value.isoformat())
            case pd.Period():
                return _node("period", ordinal=value.ordinal, frequency=value.freqstr)
            case pd.Interval():
                ends = [self.write(value.left), self.write(value.right)]
                return _node("interval", ends=ends, closed=value.closed)
            case bytes():
                return _node("bytes", hex=value.hex())
        raise TypeError(
            f"The result holds {value!r:.60}, a {type(value).__name__}, which cannot be saved "
            "without a pickle. Use numbers, text, dates or tuples of these as labels and settings."
        )


def _node(type: str, **parts: Any) -> dict[str, Any]:
    return {"type": type, **parts}


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biu" or array.dtype in ("float32", "float64")


def _safe(name: Hashable) -> str:
    def escaped(found: re.Match[str]) -> str:
        return "%2E" if found[0] == "." else quote(found[0], safe="", errors="surrogatepass")

    return RESERVED.sub(escaped, str(name)) or "%"


def _below(path: str, relative: str) -> str:
    return path if relative == "." else "/".join([path, *map(_safe, relative.split("/"))])


def _readable(values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype.kind in "Mm":
        return array
    texts = [str(item).replace("\0", "").encode(errors="replace").decode() for item in array.flat]
    return np.array(texts, dtype=str).reshape(array.shape)
