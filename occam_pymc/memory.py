"""Refuse work whose result cannot fit in memory."""

import psutil


def check_memory(needed: float, what: str, cure: str) -> None:
    """`what` is to take `needed` bytes."""
    if needed > (installed := psutil.virtual_memory().total):
        raise ValueError(
            f"{what} would take about {needed / 1e9:,.1f} GB, and this machine has "
            f"{installed / 1e9:,.1f} GB. {cure}"
        )
