"""The best point inside a prior's support, which lends the search its starts and nothing else."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.magnitudes import FACTORS
from occam_pymc.classical.multistart import NO_LOSS, Landscape, Optimum
from occam_pymc.data.expectations import Responses
from occam_pymc.errors import ModelError
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.climbing import Objective
from occam_pymc.inference.sampling.exploration import search_prior
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.folding import Folding
from occam_pymc.reading.measures import Measure
from occam_pymc.reading.parameters import read_parameters

MAX_PARAMETERS = 500
SCREENED = 512
ELEMENTS_AT_ONCE = 2**17
# A density this far above 1 / (the data's range) has collapsed onto a value, unless it has a
# rounded peak there. A peak as narrow as the rounding of the data does not count.
LOG_SPIKE, LOG_ROUNDING = 10.0, 30.0


class NoOptimumError(ModelError):
    """There is no best fit. `reason` completes the sentence "..., because"."""

    def __init__(self, label: str, reason: str = "", cure: str = "") -> None:
        super().__init__(f"{label} has no best fit, because {reason}. {cure}" if reason else label)
        self.reason, self.cure = reason, cure


class Search:
    """The optima of one model on its data. `n_starts` is chosen as it goes, unless given.

    No optimum is worse than a point in `known`, which gains each one that is found.
    """

    def __init__(
        self, model: CompiledModel, rng: np.random.Generator, n_starts: int | None = None
    ) -> None:
        self.model, self._rng, self._n_starts = model, rng, n_starts
        self.parameters, self.folding = read_parameters(model), Folding(model)
        self._dimension = model.layout.dimension
        self.known, self._n_compared = np.empty((0, self._dimension)), 1
        # Elsewhere the transforms keep every point inside the support.
        self._guards = [
            rv
            for rv, prior in model.priors.items()
            if model.graph.transforms[rv] is None
            or prior.log_mass is None
            or model.graph.parents(rv)
        ] + list(model.terms.prior_potentials)

    @cached_property
    def responses(self) -> Responses:
        return Responses(self.model)

    @property
    def most_likely(self) -> Optimum:
        """It is sought again if a point has since come to light that beats it."""
        best = self._most_likely
        if len(self.known) > self._n_compared:
            heights = self.inside_support(self.log_likelihood)(self.folding.folded(self.known))
            if heights.max() > best.height + NO_LOSS:
                del self._most_likely
            self._n_compared = len(self.known)
        return self._most_likely

    @cached_property
    def _most_likely(self) -> Optimum:
        optimum = self.maximise(self.log_likelihood)
        if self._has_collapsed(optimum):
            raise NoOptimumError(
                self.model.label,
                "its likelihood is unbounded: the density collapses onto a data point",
                "Bound the noise away from 0, or compare by evidence.",
            )
        return optimum

    @cached_property
    def least_squares(self) -> Optimum:
        if self.model.terms.likelihood_potentials or self.responses.without_mean:
            names = self.responses.without_mean or [
                potential.name for potential in self.model.terms.likelihood_potentials
            ]
            raise NoOptimumError(
                self.model.label,
                f"least squares needs the mean of {names[0]!r}, which PyMC does not know",
                "Use the likelihood.",
            )
        values = self.responses.values
        floor = 1e-4 * len(values) * (np.var(values) or np.mean(values**2) or 1.0)

        def closeness(points: Array) -> Array:
            # A normal likelihood with its best variance, and so free of the data's units.
            return -len(values) / 2 * np.log(self.squared_error(points) / floor + 1)

        return self.maximise(closeness)

    def log_likelihood(self, points: Array) -> Array:
        return self.model.log_sum(points, self.model.likelihood_terms)

    def squared_error(self, points: Array) -> Array:
        values = self.responses.values[:, None]
        return self.sum_of_squares(lambda p: self.responses.expected_values(p) - values, points)

    def sum_of_squares(self, errors: Callable[[Array], Array], points: Array) -> Array:
        """`errors` has a column for each point, as long as the data, so it gets few at a time."""
        step = max(1, ELEMENTS_AT_ONCE // self.model.n_observed_values)
        parts = (errors(points[k : k + step]) for k in range(0, len(points), step))
        return np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])

    def on_edge(self, optimum: Optimum) -> list[str]:
        """The variables with a value on a bound, or with two ordered values that tie."""
        columns = self.model.layout.columns
        return [rv.name for rv in self.parameters.variables if optimum.on_edge[columns[rv]].any()]

    def inside_support(self, function: Objective) -> Objective:
        def objective(folded: Array) -> Array:
            points = self.folding.points(folded)
            allowed = np.isfinite(points).all(axis=1)
            if self._guards:
                allowed &= self.model.log_sum(points, self._guards) > -np.inf
            heights = np.full(len(points), -np.inf)
            if allowed.any():
                heights[allowed] = function(points if allowed.all() else points[allowed])
            return np.where(np.isfinite(heights), heights, -np.inf)

        return objective

    @cached_property
    def candidates(self) -> Array:
        """Draws from the prior at which the data are possible."""
        model = self.model
        if self.parameters.obstacle:
            raise NoOptimumError(
                model.label, self.parameters.obstacle, "Compare by evidence or cross-validation."
            )
        if self._dimension > MAX_PARAMETERS:
            reason = f"it has {self._dimension:,} parameters, and the limit is {MAX_PARAMETERS}"
            raise NoOptimumError(model.label, reason, "Fit each participant separately.")
        count = max(SCREENED, 4 * (self._n_starts or 0)) if self._dimension else 1
        try:
            draws = search_prior(Meter(model.target(), 1e6), count, self._rng)
            folded = self.folding.folded(draws.points[np.isfinite(draws.log_likelihood)])
        except ModelError:  # In other units, they might have been possible.
            some = self.folding.folded(model.start.draw(count // len(FACTORS) + 1, self._rng))
            folded = np.vstack([self.folding.rescaled(draw, FACTORS) for draw in some])
            folded = folded[self.inside_support(self.log_likelihood)(folded) > -np.inf]
        if not len(folded):
            raise NoOptimumError(
                model.label,
                "the data were impossible at every point tried",
                "Check that its priors reach the values that the data need.",
            )
        return folded[np.isfinite(folded).all(axis=1)]

    def maximise(self, function: Objective) -> Optimum:
        """The highest value of a function of points, which should be like a log density in size."""
        optimum = self._maximise(function)
        if not self.model.confirm(optimum.point[None], 1):
            self.model = self.model.unbatched()
            self.__dict__.pop("responses", None)
            optimum = self._maximise(function)
        self.known = np.r_[self.known, optimum.point[None]]
        return optimum

    def _maximise(self, function: Objective) -> Optimum:
        objective = self.inside_support(function)
        heights = objective(self.candidates)
        if not len(candidates := self.candidates[np.isfinite(heights)]):
            raise NoOptimumError(self.model.label, "its fit is finite at no point that was tried")
        if not self._dimension:
            nothing = candidates[0]
            return Optimum(nothing, nothing, np.empty((0, 0)), heights[0], nothing > 0, True, 1, ())
        heights = heights[np.isfinite(heights)]
        landscape = Landscape(objective, candidates, heights, self.folding, self.model.target())
        return landscape.highest(self._n_starts, self.folding.folded(self.known), self._rng)

    def _has_collapsed(self, optimum: Optimum) -> bool:
        """Masses are at most 1, so only a density can grow without bound."""
        model = self.model
        if not (self._dimension and any(v.type.dtype[0] == "f" for v in model.terms.observed)):
            return False
        terms = next(model.log_terms(optimum.point[None], model.terms.observed))
        for variable, term in zip(self.responses.data, terms, strict=True):
            values = variable.values[variable.seen & (variable.measure != Measure.MASS)]
            if not len(values):
                continue
            width = np.ptp(values) or abs(values[0]) or 1.0
            excess = term.max() * term.size / len(values) + np.log(width)
            if excess > (LOG_ROUNDING if optimum.is_smooth else LOG_SPIKE):
                return True
        return False
