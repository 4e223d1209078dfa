"""Results as netCDF files that hold only data. `docs/saving.md` describes the format."""

from occam_pymc.storage.files import load, save

__all__ = ["load", "save"]
