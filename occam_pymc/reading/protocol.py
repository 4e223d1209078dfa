"""What an estimator knows about a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array


@dataclass(frozen=True)
class Axes:
    """The coordinates of each variable, in its shape.

    A simplex of K parts has K - 1 coordinates, and the last part's would be minus their sum. That
    one is numbered on from the dimension, in the order of `simplexes`, which lists the others.
    """

    variables: Sequence[Array]
    simplexes: Sequence[Array] = ()


@dataclass(frozen=True)
class Levels:
    """What it takes to split a target into hubs and blocks.

    Attributes
    ----------
    log_prior_terms
        The first rows of `Target.log_terms`, which are the prior's.
    predictors
        Given the blocks' coordinates, guesses at the values that the likelihood reads in their
        place, as functions from points to rows. The last guess is None, for the coordinates.
    prior_of
        Given the hubs' coordinates, their prior; None if it depends on others.
    """

    log_prior_terms: Callable[[Array], Iterator[Array]]
    predictors: Callable[[Array], Iterator[Callable[[Array], Array] | None]]
    prior_of: Callable[[Array], Target | None]


@dataclass(frozen=True)
class Target:
    """A density on unconstrained points, given as rows of an `(n, dimension)` array.

    Attributes
    ----------
    log_density
        The log prior and the log likelihood of each point; the evidence is the integral of
        their product. Where a model's prior cannot be drawn from, the first is a stand-in
        that can, and the second carries the correction.
    draw_prior
        Independent draws from the first factor. A draw that overflowed is not finite.
    discrete
        The coordinates that count only through their nearest integer.
    hubs
        A few coordinates that probably set the location and scale of the others.
    cost
        Roughly how many array elements one evaluation touches. It sizes the search.
    log_terms
        The terms that add up to the log density, as `(terms, points)`, a chunk at a time.
        The last row belongs to no block.
    axes, log_prior
        Where to look for symmetries, and the first factor alone, up to a constant.
    estimate
        If `log_density` is only close, the logs of unbiased weights for points and their log
        proposal densities. Errors are independent from call to call, but not within one.
    """

    dimension: int
    log_density: Callable[[Array], tuple[Array, Array]]
    draw_prior: Callable[[int, np.random.Generator], Array]
    discrete: tuple[int, ...] = ()
    hubs: tuple[int, ...] = ()
    cost: int = 1
    log_terms: Callable[[Array], Iterator[Array]] | None = None
    axes: Axes | None = None
    log_prior: Callable[[Array], Array] | None = None
    levels: Levels | None = None
    estimate: Callable[[Array, Array], Array] | None = None


@dataclass(frozen=True)
class Family:
    """Targets with one prior, whose log likelihoods are `coefficients @ features + constants`.

    `features` maps points to one column each.
    """

    targets: Sequence[Target]
    log_prior: Callable[[Array], Array]
    features: Callable[[Array], Array]
    coefficients: Array
    constants: Array


@dataclass(frozen=True)
class Field:
    """Coordinates whose posterior is normal given the others, which `hubs` holds with their prior.

    `gradient` gives the log density's slope in those coordinates, or None if it has none.
    """

    columns: list[int]
    hubs: Target
    gradient: Callable[[Array], Array | None]
