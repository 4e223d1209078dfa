"""Which observations each fold of a cross-validation learns from, and which it predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from occam_pymc.arrays import Array
from occam_pymc.classical.arguments import check_count

DEFAULT_FOLDS = 10
MOST_SINGLE_GROUPS = 20


@dataclass(frozen=True)
class Folds:
    """`codes` gives each observation's fold, or -1 if it is never predicted."""

    codes: Array
    names: list[Any]
    forward: bool = False

    def training(self, fold: int) -> Array:
        return self.codes < fold if self.forward else self.codes != fold


def split(labels: Array, folds: int | None, forward: bool, rng: np.random.Generator) -> Folds:
    """Deal the groups that `labels` form into folds: at random, or forward in sorted order."""
    check_count(folds, "folds", 1 if forward else 2)
    if forward and labels.dtype.kind in "OUS" and any(isinstance(x, str) for x in labels):
        raise ValueError(
            "forward=True needs an order, and text has none. Pass numbers or dates as by=."
        )
    groups, names = pd.factorize(labels, sort=forward)
    most = len(names) - forward  # Going forward, the first block has nothing to be predicted from.
    folds = folds or (most if len(names) <= MOST_SINGLE_GROUPS else DEFAULT_FOLDS)
    if folds > most:
        raise ValueError(
            f"folds is {folds}, but {len(names)} observations or groups allow at most {most}."
        )
    if folds == most:
        return Folds(groups - forward, list(names[int(forward) :].tolist()), forward)
    ranks = np.arange(len(names)) if forward else rng.permutation(len(names))
    blocks = ranks * (folds + forward) // len(names) - forward
    return Folds(blocks[groups], list(range(folds)), forward)


def hold_out(labels: Array, held_out: Any) -> Folds:
    """One fold: the observations whose label is among `held_out`."""
    wanted, known = pd.Index(np.ravel(held_out)), pd.Index(labels)
    if len(unknown := wanted[~wanted.isin(known)]):
        raise ValueError(
            f"held_out names {unknown.tolist()[0]!r}, which no observation has. The labels start "
            f"with {known.unique()[:8].tolist()}."
        )
    held = known.isin(wanted)
    if held.all() or not held.any():
        raise ValueError("held_out must take some observations, and leave some to learn from.")
    return Folds(np.where(held, 0, -1), ["held out"])
