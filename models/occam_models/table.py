"""The counts of a factorial experiment, one for each cell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from occam_models.columns import Label
from occam_models.factors import Factor

RESPONSE_DIM = "response"


@dataclass(frozen=True, eq=False)
class Table:
    """What `tabulate` returns: responses pooled into cells, with the names of the axes.

    Attributes
    ----------
    counts : ndarray of int
        Its axes are the participants (if any), each factor, and the responses (if more
        than two).
    trials : ndarray of int
        The trials of each cell; 0 for a cell that nobody saw.
    factors : tuple of Factor
        Each has a ``name``, its ``levels`` and a ``direction``.
    participant : str or None
        The dim of the participants.
    coords : dict
        The labels along each axis of `counts`, ready for ``pm.Model(coords=...)``.
    """

    counts: NDArray[np.int64]
    trials: NDArray[np.int64]
    factors: tuple[Factor, ...]
    participant: str | None
    coords: dict[str, tuple[Label, ...]]

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes of `counts`."""
        return tuple(self.coords)

    @property
    def levels(self) -> dict[str, tuple[Label, ...]]:
        """The levels of each factor."""
        return {factor.name: factor.levels for factor in self.factors}

    @property
    def n_responses(self) -> int:
        """How many responses a trial could have."""
        return 2 if self.counts.ndim == self.trials.ndim else self.counts.shape[-1]

    def axis(self, factor: Factor) -> int:
        """Return the axis of `counts` that a factor runs along."""
        return self.dims.index(factor.name)
