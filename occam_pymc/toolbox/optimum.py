"""The best point inside a prior's support, which lends the search its starts and nothing else."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError
from occam_pymc.estimators.climbing import Objective, Summits, climb, evolve
from occam_pymc.estimators.meter import Meter
from occam_pymc.estimators.tempered_bridge import search_prior
from occam_pymc.target import CompiledModel
from occam_pymc.target.expectations import Responses
from occam_pymc.target.folding import Folding
from occam_pymc.target.observations import Measure
from occam_pymc.target.parameters import read_parameters

MAX_PARAMETERS = 500
MAX_EVOLVED = 40
SCREENED = 512
MOST_STARTS, FEWEST_STARTS = 12, 3
ELEMENTS_PER_STEP = 2e6
ROUNDS = 4
SAME_HEIGHT = 1e-3
LOG_SPIKE = 12.0  # A density this far above 1 / (the data's range) has collapsed onto a value.


class NoOptimumError(ModelError):
    """There is no best fit. `reason` completes the sentence "..., because"."""

    def __init__(self, label: str, reason: str = "", cure: str = "") -> None:
        super().__init__(f"{label} has no best fit, because {reason}. {cure}" if reason else label)
        self.reason, self.cure = reason, cure


@dataclass(frozen=True)
class Optimum:
    """`folded` and `basis` are in the coordinates of `Folding`; `on_edge` marks columns."""

    point: Array
    folded: Array
    basis: Array
    height: float
    on_edge: Array
    n_starts: int
    doubts: tuple[str, ...]


class Search:
    """The optima of one model on its data. `n_starts` is chosen as it goes, unless given."""

    def __init__(
        self, model: CompiledModel, rng: np.random.Generator, n_starts: int | None = None
    ) -> None:
        self.model, self._rng, self._n_starts = model, rng, n_starts
        self.parameters, self.folding = read_parameters(model), Folding(model)
        self._dimension = model.layout.dimension
        # Elsewhere the transforms keep every point inside the support.
        self._guards = [
            rv
            for rv, prior in model.priors.items()
            if model.graph.transforms[rv] is None or prior.log_mass is None
        ] + list(model.terms.prior_potentials)

    @cached_property
    def responses(self) -> Responses:
        return Responses(self.model)

    @cached_property
    def most_likely(self) -> Optimum:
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
        values, step = self.responses.values, max(1, 2**20 // len(self.responses.values))
        errors = (
            self.responses.expected_values(points[k : k + step]) - values[:, None]
            for k in range(0, len(points), step)
        )
        return np.concatenate([np.einsum("ij,ij->j", error, error) for error in errors])

    def _inside_support(self, function: Objective) -> Objective:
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
    def _candidates(self) -> Array:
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
        except ModelError:
            raise NoOptimumError(
                model.label,
                "the data were impossible at every point tried",
                "Check that its priors reach the values that the data need.",
            ) from None
        folded = self.folding.folded(draws.points[np.isfinite(draws.log_likelihood)])
        return folded[np.isfinite(folded).all(axis=1)]

    def maximise(self, function: Objective) -> Optimum:
        objective, candidates, d = self._inside_support(function), self._candidates, self._dimension
        heights = objective(candidates)
        if not np.isfinite(heights).any():
            raise NoOptimumError(self.model.label, "its fit is finite at no point that was tried")
        if not d:
            point = candidates[0]
            return Optimum(point, point, np.empty((0, 0)), heights[0], point > 0, 1, ())
        bounded = self.folding.periodic(d)
        scale = np.where(bounded, 0.5, np.ptp(np.percentile(candidates, [20, 80], axis=0), axis=0))
        scale = np.where(scale > 0, scale, 1.0)
        affordable = ELEMENTS_PER_STEP / (d * (d + self.model.n_observed_values))
        count = self._n_starts or int(np.clip(affordable, FEWEST_STARTS, MOST_STARTS))

        # The best draws, and others as they come, in case the best all lie in one basin.
        ranked = np.argsort(-heights)
        queue = np.c_[ranked, np.arange(len(ranked))].ravel()
        queue = queue[np.sort(np.unique(queue, return_index=True)[1])]
        runs: list[Summits] = []
        used = 0
        while len(runs) < (1 if self._n_starts else ROUNDS) and used < len(queue):
            starts = candidates[queue[used : used + count]]
            runs.append(climb(objective, starts, scale, bounded))
            used, count = used + len(starts), max(count, used + len(starts))
            reached = np.concatenate([run.heights for run in runs])
            agreeing = int(np.sum(reached > reached.max() - SAME_HEIGHT))
            if agreeing >= max(2, min(4, used / 2)):
                break
        run = max(runs, key=lambda run: run.heights.max())
        near = run.heights > run.heights.max() - 1e-6
        best = int(np.argmax(np.where(near, run.heights + run.smooth, -np.inf)))
        point, height, basis = run.points[best], float(run.heights[best]), run.bases[best]
        is_settled = bool(run.smooth[best]) and not self.model.layout.discrete
        if not is_settled and d <= MAX_EVOLVED:
            spread = np.diag(0.1 * scale) if self._guards else 0.3 * basis
            point, height, is_settled = evolve(objective, point, height, spread, self._rng)
            # Rough climbs stop short of their common peak, so they cannot be counted.
            agreeing = max(agreeing, int(np.sum(reached > height - 0.1)))
        point, height, on_edge = self._snapped(objective, point, height, scale)
        doubts = self._doubts(is_settled, agreeing, used)
        return Optimum(
            self.folding.points(point[None])[0], point, basis, height, on_edge, used, doubts
        )

    def _snapped(
        self, objective: Objective, point: Array, height: float, scale: Array
    ) -> tuple[Array, float, Array]:
        """Put coordinates exactly on an edge where they are near it and lose nothing."""
        edges = self.folding.nearest_edges(point)
        on_edge = np.abs(point - edges) < 0.05 * scale
        if on_edge.any():
            alone = np.where(np.eye(len(point), dtype=bool)[on_edge], edges, point)
            on_edge[on_edge.copy()] = objective(alone) > height - 1e-6
            moved = np.where(on_edge, edges, point)
            if (there := float(objective(moved[None])[0])) > height - 1e-6:
                return moved, there, on_edge
        return point, height, on_edge

    def _doubts(self, is_settled: bool, agreeing: int, used: int) -> tuple[str, ...]:
        if not is_settled:
            return (
                "The search had not come to rest, so a better fit may exist, or no best one. "
                "Bound the parameters, or reparameterise the model.",
            )
        if agreeing < 2:
            return (
                f"Only 1 of {used} starts reached the best fit, so a better one may exist. "
                "Raise n_starts.",
            )
        return ()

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
            # Data that span orders of magnitude have densities that do, too.
            width = min(np.ptp(values) or np.inf, np.abs(values[values != 0]).min(initial=np.inf))
            excess = term.max() * term.size / len(values) + np.log(width if width < np.inf else 1)
            if excess > LOG_SPIKE:
                return True
        return False
