"""Refuse a study that cannot fit in memory, before it has wasted hours."""

from collections.abc import Mapping

from occam_pymc.evidences.evidence import Evidence
from occam_pymc.memory import check_memory

MAX_UNITS = 1_000_000
MAX_SIMULATED_VALUES = 100_000_000


def check_units(count: int, unit: str, cure: str) -> None:
    if count > MAX_UNITS:
        raise ValueError(
            f"This study has {count:,} {unit}s, and the limit is {MAX_UNITS:,}. {cure}"
        )


def check_simulated_values(count: int) -> None:
    if count > MAX_SIMULATED_VALUES:
        raise ValueError(
            f"These data sets would hold {count:,} values, and the limit is "
            f"{MAX_SIMULATED_VALUES:,}. Lower n_datasets, or pass a build function, whose data "
            "are not kept."
        )


def check_room_for_draws(draws: Mapping[str, Evidence], count: int, unit: str) -> None:
    """`draws` are those of one unit out of `count`."""
    check_memory(
        count * sum(evidence.idata.nbytes for evidence in draws.values()),
        f"The draws of {count:,} {unit}s",
        f"Leave out keep_draws=True, and call evidence on the {unit}s whose draws you need.",
    )
