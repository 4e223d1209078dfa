"""Exact equality of results, field by field, with types and dtypes."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

# The live model is not saved, and the scores that stand in for it have their own tests.
NOT_COMPARED = {"_fit", "_scores"}


def assert_same(loaded, saved):
    if isinstance(saved, np.generic) and saved.dtype.kind in "biufU":
        saved = saved.item()
    assert type(loaded) is type(saved)
    if dataclasses.is_dataclass(saved):
        for field in dataclasses.fields(saved):
            if field.name not in NOT_COMPARED:
                assert_same(getattr(loaded, field.name), getattr(saved, field.name))
    elif isinstance(saved, xr.DataTree):
        assert loaded.groups == saved.groups
        for path in saved.groups:
            assert_same(loaded[path].to_dataset(), saved[path].to_dataset())
    elif isinstance(saved, xr.Dataset):
        xr.testing.assert_identical(loaded, saved)
        assert list(loaded.data_vars) == list(saved.data_vars)
        assert all(loaded[name].dtype == saved[name].dtype for name in saved.variables)
    elif isinstance(saved, xr.DataArray):
        xr.testing.assert_identical(loaded, saved)
    elif isinstance(saved, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, saved, check_exact=True, check_freq=False)
        assert_same(loaded.attrs, saved.attrs)
    elif isinstance(saved, pd.Series):
        pd.testing.assert_series_equal(loaded, saved, check_exact=True, check_freq=False)
    elif isinstance(saved, np.ndarray):
        np.testing.assert_array_equal(loaded, saved, strict=True)
    elif isinstance(saved, Mapping):
        assert_same(list(loaded.items()), list(saved.items()))
    elif isinstance(saved, list | tuple):
        for pair in zip(loaded, saved, strict=True):
            assert_same(*pair)
    else:
        assert loaded is saved or loaded == saved or (loaded != loaded and saved != saved)
