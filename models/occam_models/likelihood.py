"""The observed counts ``y`` and their response probability ``p``."""

import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

MARGIN = 1e-15


def off_the_edges(probability: TensorVariable, n_responses: int = 2) -> TensorVariable:
    """Shrink towards chance by a rounding error, so that logs and gradients stay finite.

    Unlike clipping, this leaves a value that is truly outside [0, 1] invalid.
    """
    return MARGIN + (1 - n_responses * MARGIN) * probability


def observe_counts(
    probability: TensorVariable,
    counts: ArrayLike,
    trials: ArrayLike,
    dims: tuple[str, ...],
    n_responses: int = 2,
) -> None:
    """Add ``p`` and the binomial or multinomial ``y`` to the open model."""
    p = pm.Deterministic("p", off_the_edges(probability, n_responses), dims=dims)
    distribution = pm.Binomial if n_responses == 2 else pm.Multinomial
    distribution("y", n=trials, p=p, observed=counts, dims=dims)
