"""What the user says about an experiment, whether its data are rows or an array."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from occam_models.columns import Label
from occam_models.factors import Factor, FactorOrder, Order, check_known, for_each_factor
from occam_models.table import RESPONSE_DIM, Table

type Coords = dict[str, tuple[Label, ...]]

MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Design:
    """The arguments of `tabulate`, with a list wherever one name or several may be given."""

    factors: list[Any]
    responses: list[Any]
    trials: Any
    order: Order
    absent: list[Any]
    participant: str | None

    def settings(self, names: list[str]) -> list[tuple[FactorOrder, bool]]:
        """Return each factor's order, and whether its cue can be absent."""
        if len(names) > 1 and not isinstance(self.order, str | Mapping | None):
            raise ValueError(
                f"order= must say which factor it means: write order={{{names[0]!r}: ..., ...}}."
            )
        orders = for_each_factor(self.order, names, "order", default="increasing")
        if len(self.responses) > 2 and any(each is not None for each in orders):
            raise ValueError(
                f"With {len(self.responses)} responses, support cannot rise for all of them over "
                "a factor's levels. Pass order=None."
            )
        absent = [str(name) for name in self.absent]
        check_known(absent, names, "absent")
        return [(each, name in absent) for name, each in zip(names, orders, strict=True)]

    def coords(self, factors: Sequence[Factor], participants: Sequence[Label]) -> Coords:
        """Return the labels along each axis of the cells, unless there are too many cells."""
        coords = {factor.name: factor.labels for factor in factors}
        if self.participant is not None:
            coords = {str(self.participant): tuple(participants), **coords}
        sizes = {name: len(labels) for name, labels in coords.items()}
        if (n_cells := math.prod(sizes.values())) > MAX_CELLS:
            raise ValueError(
                f"Crossing {sizes} gives {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Use "
                "fewer factors, or bin their levels."
            )
        return coords

    def table(self, outcomes: NDArray, factors: Sequence[Factor], coords: Coords) -> Table:
        """`outcomes` has a count for each cell and, on its last axis, each response."""
        outcomes = outcomes.astype(np.int64)
        counts, trials = outcomes[..., 0], outcomes.sum(axis=-1)
        participant = None if self.participant is None else str(self.participant)
        if len(self.responses) > 2:
            check_distinct([*coords, RESPONSE_DIM])
            counts, coords = outcomes, {**coords, RESPONSE_DIM: tuple(map(str, self.responses))}
        return Table(counts, trials, tuple(factors), participant, coords)


def check_distinct(names: list[Any]) -> None:
    """Refuse a name that is given twice."""
    names = [name for name in names if name is not None]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} has two roles. Give each column or axis only one.")


def trials_for_each(trials: ArrayLike, shape: tuple[int, ...]) -> NDArray:
    """Return the trials of each count, flattened."""
    try:
        return np.broadcast_to(trials, shape).ravel()
    except ValueError:
        raise ValueError(
            f"trials= has shape {np.shape(trials)}, but the counts have {shape}. Give one "
            "number, or one for each count."
        ) from None
