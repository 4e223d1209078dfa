"""Warnings about data that can be used, but perhaps not as the user meant."""

import os
import warnings


class DataWarning(UserWarning):
    """Responses were left out, a level was never seen, or the data contradict their order."""


def notify(message: str) -> None:
    """Warn at the user's own line, however deep in this package the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    warnings.warn(message, DataWarning, skip_file_prefixes=(package,))
