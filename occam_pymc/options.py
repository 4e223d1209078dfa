"""The settings of one evidence, checked before any work, and the seeds that they imply."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

METHODS = ("auto", "smc", "bridge", "nuts", "prior", "gibbs")
DEFAULT_EVALUATIONS = 10_000_000
DEFAULT_ELEMENTS = 20_000_000_000  # Evaluations times their cost: some minutes of work.
FEWEST_EVALUATIONS = 100

type Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Options:
    """The keywords of `evidence` that do not concern the data or the seed."""

    target_se: float | None = None
    max_evaluations: float | None = None
    method: str = "auto"
    potentials: Mapping[str, str] | None = None
    improper: Collection[str] = ()
    store_all: bool = False
    progressbar: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(
                f"There is no method {self.method!r}. Use one of {', '.join(METHODS)}."
            )
        if self.target_se is not None and not (
            _is_number(self.target_se) and 0 < self.target_se < np.inf
        ):
            raise ValueError(
                f"target_se is {self.target_se!r}. Pass a positive number, such as 0.01."
            )
        most = self.max_evaluations
        if most is not None and not (_is_number(most) and FEWEST_EVALUATIONS <= most < np.inf):
            raise ValueError(
                f"max_evaluations is {most!r}. Pass a number of at least {FEWEST_EVALUATIONS}; "
                "a small model needs about 100,000."
            )
        if not isinstance(self.potentials, Mapping | None):
            raise TypeError('potentials must be a dict, such as {"name": "prior"}.')
        names = [self.improper] if isinstance(self.improper, str) else self.improper or ()
        if not all(isinstance(name, str) for name in names):
            raise TypeError('improper must hold names of variables, such as ["sigma"].')
        object.__setattr__(self, "improper", tuple(sorted(set(names))))

    def se_for(self, dimension: int, n_observed: int) -> float:
        is_large = dimension > 300 or n_observed > 10_000
        return self.target_se or (0.01 if dimension <= 30 else 0.05 if is_large else 0.02)

    def budget_for(self, cost: int) -> int:
        default = max(200_000, min(DEFAULT_EVALUATIONS, DEFAULT_ELEMENTS // max(cost, 1)))
        return int(self.max_evaluations or default)


def read_options(keywords: Mapping[str, Any], caller: str) -> Options:
    """Options from the extra keywords of `caller`."""
    if "idata" in keywords:
        raise TypeError(
            f"{caller} takes no idata=, since draws belong to one model. Compute "
            "evidence(model, idata=...) and pass that result in place of the model."
        )
    known = Options.__dataclass_fields__
    if unknown := sorted(set(keywords) - set(known)):
        raise TypeError(
            f"{caller} has no option {unknown[0]!r}. It takes {', '.join(known)} and random_seed."
        )
    return Options(**keywords)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def resolve_seed(seed: Seed) -> int:
    """An integer that can be recorded, whatever was passed."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(seed, Integral) or isinstance(seed, bool) or seed < 0:
        raise ValueError(
            f"random_seed is {seed!r}. Pass an integer from 0 up, a NumPy Generator or None."
        )
    return int(seed)


def derived_seed(seed: int, *names: object) -> int:
    """An independent seed for the part of a job that `names` identify."""
    digest = hashlib.sha256(repr((seed, *map(str, names))).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
