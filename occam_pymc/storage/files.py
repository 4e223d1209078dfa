"""The file around a result: its format number, its checksum, and an atomic write."""

import hashlib
import io
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from occam_pymc.presentable import Presentable
from occam_pymc.storage.reader import Reader
from occam_pymc.storage.schema import UnknownContent
from occam_pymc.storage.writer import OWN_GROUP, Writer

FORMAT = 1
FORMAT_ATTRIBUTE = "occam_pymc_format"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
SEAL_PREFIX = b"\noccam_pymc sha256 "
SEAL_LENGTH = len(SEAL_PREFIX) + 64

type PathLike = str | os.PathLike[str]


def save(result: Presentable, path: PathLike) -> None:
    """Write `result` to `path`, all or nothing."""
    if not isinstance(result, Presentable):
        raise TypeError(f"Only results of occam_pymc can be saved, not a {type(result).__name__}.")
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file, such as result.nc.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}. Create it, then save again.")
    writer = Writer()
    contents = json.dumps(writer.write(result))
    groups = writer.groups | {OWN_GROUP: xr.Dataset({"contents": contents, **writer.arrays})}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs[FORMAT_ATTRIBUTE] = FORMAT
    # In memory, so that a full disk is a plain OSError and not a crash inside HDF5.
    body = tree.to_netcdf(engine="h5netcdf")
    _replace(path, body, _seal(body))


def load(path: PathLike) -> Any:
    """Read what `save` wrote."""
    path = Path(path).expanduser()
    data = _checked_bytes(path)
    try:
        with h5netcdf.File(io.BytesIO(data), "r") as file:
            return Reader(file).read(json.loads(file[f"{OWN_GROUP}/contents"][()]))
    except UnknownContent as error:
        raise _too_new(path, f"holds {error}") from None
    except (AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise _damaged(path, "its contents cannot be read") from error


def _seal(body: memoryview) -> bytes:
    """HDF5 ignores what follows its own end, and does not notice a changed number by itself."""
    return SEAL_PREFIX + hashlib.sha256(body).hexdigest().encode()


def _replace(path: Path, *parts: bytes | memoryview) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _checked_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        if (start := file.read(len(HDF5_SIGNATURE))) != HDF5_SIGNATURE:
            if HDF5_SIGNATURE.startswith(start):
                raise _damaged(path, "it is empty or cut short")
            raise ValueError(
                f"{path} was not saved by occam_pymc: it is not a netCDF-4 file. Pass a file "
                "that a result's to_netcdf wrote."
            )
        try:
            with h5py.File(file, "r") as opened:
                number = int(np.ravel(opened.attrs.get(FORMAT_ATTRIBUTE, 0)).item())
        except (KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise _damaged(path, "it is cut short, or its header is broken") from error
        if number > FORMAT:
            raise _too_new(path, f"has format {number}, and this release reads up to {FORMAT}")
        file.seek(-SEAL_LENGTH, os.SEEK_END)
        if number < 1 and not file.read().startswith(SEAL_PREFIX):
            raise ValueError(
                f"{path} was not saved by occam_pymc. If it holds posterior draws, open it with "
                "arviz.from_netcdf and pass those to evidence(model, idata=...)."
            )
        file.seek(0)
        data = file.read()
    if data[-SEAL_LENGTH:] != _seal(memoryview(data)[:-SEAL_LENGTH]):
        raise _damaged(path, "it has changed since it was saved, by accident or by another program")
    return data


def _damaged(path: Path, cause: str) -> ValueError:
    return ValueError(f"{path} is damaged: {cause}. Restore a copy, or compute the result again.")


def _too_new(path: Path, cause: str) -> ValueError:
    return ValueError(f"{path} comes from a newer release: it {cause}. Upgrade occam_pymc.")
