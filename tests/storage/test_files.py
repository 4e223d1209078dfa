import os
import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest

import occam_pymc as oc
from occam_pymc.storage import schema
from tests.storage.examples import example


@pytest.fixture
def saved(tmp_path):
    example("best_fit").to_netcdf(path := tmp_path / "fit.nc")
    return path


def test_a_full_disk_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        example("complexity").to_netcdf(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_value_that_needs_a_pickle_is_refused_and_the_old_file_stays(saved):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="without a pickle"):
        replace(example("best_fit"), method=print).to_netcdf(saved)
    assert saved.read_bytes() == before


def test_saving_again_keeps_permissions_and_links(saved):
    saved.chmod(0o600)
    (link := saved.with_name("link.nc")).symlink_to(saved)
    example("complexity").to_netcdf(link)
    assert link.is_symlink()
    assert isinstance(oc.load(saved), oc.Complexity)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_bad_paths_say_what_is_wrong(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        example("best_fit").to_netcdf(tmp_path / "missing" / "fit.nc")
    with pytest.raises(IsADirectoryError, match="name of a file"):
        example("best_fit").to_netcdf(tmp_path)
    with pytest.raises(FileNotFoundError):
        oc.load(tmp_path / "missing.nc")


def test_a_file_cut_short_anywhere_is_damaged(saved):
    whole = saved.read_bytes()
    for length in (0, 4, 8, 60, len(whole) // 2, len(whole) - 83, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="is damaged"):
            oc.load(saved)


def test_no_flipped_bit_goes_unnoticed(saved):
    whole = saved.read_bytes()
    for position in np.linspace(0, len(whole) - 1, 200).astype(int):
        changed = bytearray(whole)
        changed[position] ^= 1 << position % 8
        saved.write_bytes(changed)
        with pytest.raises(ValueError, match=r"is damaged|not saved by"):
            oc.load(saved)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", pickle.dumps({"a": 1}), b"CDF\x01"])
def test_other_kinds_of_file_are_refused(content, tmp_path):
    (path := tmp_path / "other.nc").write_bytes(content)
    with pytest.raises(ValueError, match="not saved by occam_pymc"):
        oc.load(path)


def test_plain_posterior_draws_are_pointed_to_arviz(tmp_path):
    example("evidence").idata.to_netcdf(tmp_path / "draws.nc")
    with pytest.raises(ValueError, match=r"arviz\.from_netcdf"):
        oc.load(tmp_path / "draws.nc")


def test_a_newer_format_asks_for_an_upgrade(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["occam_pymc_format"] = 2
    with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
        oc.load(saved)


def test_an_unknown_kind_or_field_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setitem(schema.RECORDS, "best_fit", schema.Record(oc.BestFit, "sse"))
    with pytest.raises(ValueError, match=r"the field 'log_likelihood'.*Upgrade"):
        oc.load(saved)
    monkeypatch.delitem(schema.RECORDS, "best_fit")
    with pytest.raises(ValueError, match=r"kind 'best_fit'.*Upgrade"):
        oc.load(saved)
