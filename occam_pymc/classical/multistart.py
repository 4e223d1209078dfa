"""A global maximum: climb from many starts, until enough of them agree."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.magnitudes import FACTORS, best_magnitudes, felt_steps
from occam_pymc.inference.sampling.climbing import Objective, Summits, climb, evolve
from occam_pymc.reading import Target
from occam_pymc.reading.folding import Folding

MOST_STARTS, FEWEST_STARTS = 12, 3
ELEMENTS_PER_STEP = 2e6
ROUNDS = 4
RESCALED_STARTS = 3
MAX_EVOLVED = 40
MAX_JUMPS = 200
VALUES_PER_JUMP = 64
SAME_HEIGHT = 1e-3
NO_LOSS = 1e-6
UNSETTLED = (
    "The search had not come to rest, so a better fit may exist, or no best one. Bound the "
    "parameters, or reparameterise the model."
)


@dataclass(frozen=True)
class Optimum:
    """`folded` and `basis` are in the coordinates of `Folding`; `on_edge` marks columns."""

    point: Array
    folded: Array
    basis: Array
    height: float
    on_edge: Array
    is_smooth: bool
    n_starts: int
    doubts: tuple[str, ...]


class Landscape:
    """A function of folded coordinates, with `candidates` to start from and their `heights`."""

    def __init__(
        self,
        objective: Objective,
        candidates: Array,
        heights: Array,
        folding: Folding,
        target: Target,
    ) -> None:
        self._objective, self._candidates, self._heights = objective, candidates, heights
        self._folding, self._target = folding, target
        self._bounded = folding.periodic(target.dimension)
        spread = np.ptp(np.percentile(candidates, [20, 80], axis=0), axis=0)
        self._scale = np.where(self._bounded, 0.5, np.where(spread > 0, spread, 1.0))

    def highest(self, n_starts: int | None, known: Array, rng: np.random.Generator) -> Optimum:
        """The result is at least as high as every `known` point."""
        summits = self._climb_until_agreed(n_starts)
        known = known[np.isfinite(heights := self._objective(known))] if len(known) else known
        is_beaten = len(known) and heights.max() > summits.heights.max()
        if is_beaten or (self._folding.has_units.any() and not self._has_a_peak(summits)):
            summits = summits.joined(self._climb_at_own_scale(known, rng))
        reached, used = summits.heights, len(summits.heights)
        # Of equally high ones, prefer one that ended cleanly.
        ranked = np.lexsort([-reached, ~(summits.smooth & (reached > reached.max() - NO_LOSS))])
        best = ranked[0]
        point, height, is_settled = summits.points[best], reached[best], summits.smooth[best]
        if not is_settled and self._target.dimension <= MAX_EVOLVED:
            point, height, is_settled = self._finish(summits, best, rng)
            # Climbs stop short of a kink or a wall, so a second one may need finishing to agree.
            if used > 1 and reached[ranked[1]] < height - SAME_HEIGHT:
                other = self._finish(summits, ranked[1], rng)
                reached = np.array([height, other[1]])
                if other[1] > height:
                    point, height, is_settled = other
            else:
                reached = np.r_[height, reached[ranked[1:]]]
        doubts = [] if is_settled else [UNSETTLED]
        if is_settled and np.sum(reached > height - SAME_HEIGHT) < 2:
            doubts.append(
                f"Only 1 of {used} starts reached the best fit, so a better one may exist. "
                "Raise n_starts."
            )
        point, height, on_edge = self._snapped(point, float(height))
        unfolded = self._folding.points(point[None])[0]
        basis, is_smooth = summits.bases[best], bool(summits.smooth[best])
        return Optimum(unfolded, point, basis, height, on_edge, is_smooth, used, tuple(doubts))

    def _climb_until_agreed(self, n_starts: int | None) -> Summits:
        affordable = ELEMENTS_PER_STEP / (self._target.dimension * self._target.cost)
        count = n_starts or int(np.clip(affordable, FEWEST_STARTS, MOST_STARTS))
        # The best draws, and others as they come, in case the best all lie in one basin.
        ranked = np.argsort(-self._heights)
        queue = np.c_[ranked, np.arange(len(ranked))].ravel()
        queue = self._candidates[queue[np.sort(np.unique(queue, return_index=True)[1])]]
        summits = self._climb(queue[:count])
        for _ in range(0 if n_starts else ROUNDS - 1):
            used, gaps = len(summits.heights), summits.heights.max() - summits.heights
            # The more peaks there are, the more starts must agree to trust the highest.
            n_peaks = len(np.unique(gaps[summits.smooth].round(2)))
            needed = max(2, min(2 + 2 * n_peaks, 2 * used // 3))
            if np.sum(gaps < SAME_HEIGHT) >= needed or used >= len(queue):
                break
            summits = summits.joined(self._climb(queue[used : 2 * used]))
        return summits

    def _has_a_peak(self, summits: Summits) -> bool:
        """Whether two starts met on a top that falls away on all sides, unlike a plateau."""
        best = summits.heights.argmax()
        point, basis, height = summits.points[best], summits.bases[best], summits.heights[best]
        around = self._objective(point + 3 * np.r_[basis, -basis])
        is_agreed = np.sum(summits.heights > height - SAME_HEIGHT) > 1
        return bool(is_agreed and summits.smooth[best] and np.all(around < height - 0.5))

    def _climb_at_own_scale(self, known: Array, rng: np.random.Generator) -> Summits:
        """From the known points, and from draws that have been brought to a better magnitude."""
        objective, folding, starts = self._objective, self._folding, list(known)
        for draw in folding.folded(self._target.draw_prior(RESCALED_STARTS, rng)):
            # All at once first: no single coordinate can leave a plateau that two have caused.
            ladder = folding.rescaled(draw, FACTORS)
            starts.append(
                best_magnitudes(objective, ladder[objective(ladder).argmax()], draw, folding)
            )
        if not (starts := [start for start in starts if objective(start[None])[0] > -np.inf]):
            starts = [self._candidates[-1]]
        scales = [felt_steps(objective, start, self._scale, folding) for start in starts]
        return self._climb(np.array(starts), np.array(scales))

    def _climb(self, starts: Array, scale: Array | None = None) -> Summits:
        """Discrete coordinates have no slope, so they take turns with the continuous ones."""
        discrete = list(self._target.discrete)
        scale = np.array(self._scale if scale is None else scale)
        scale[..., discrete] = 1e-6
        starts = starts.copy()
        starts[:, discrete] = np.rint(starts[:, discrete])
        fixed_scale = self._bounded.copy()
        fixed_scale[discrete] = True
        for _ in range(MAX_JUMPS):
            summits = climb(self._objective, starts, scale, fixed_scale)
            if not discrete:
                break
            starts = np.array([self._jumped(point) for point in summits.points])
            if np.all(self._objective(starts) <= summits.heights + NO_LOSS):
                break
        return summits

    def _jumped(self, point: Array) -> Array:
        """Give each discrete coordinate in turn its best value, among those drawn and next door."""
        for column in self._target.discrete:
            drawn = np.unique(np.rint(self._candidates[:VALUES_PER_JUMP, column]))
            values = np.r_[np.rint(point[column]) + np.array([0, -1, 1]), drawn]
            tried = np.tile(point, (len(values), 1))
            tried[:, column] = values
            point = tried[self._objective(tried).argmax()]
        return point

    def _finish(
        self, summits: Summits, k: int, rng: np.random.Generator
    ) -> tuple[Array, float, bool]:
        point, basis = summits.points[k], summits.bases[k]
        # A basis shrinks to nothing against a wall, though the best point may lie far along it.
        spread = 0.3 * basis if summits.clear[k] else np.diag(0.1 * self._scale)
        return evolve(self._objective, point, summits.heights[k], spread, rng)

    def _snapped(self, point: Array, height: float) -> tuple[Array, float, Array]:
        """Put coordinates exactly on an edge where they are near it and lose nothing."""
        edges = self._folding.nearest_edges(point)
        on_edge = np.abs(point - edges) < 0.05 * self._scale
        if on_edge.any():
            alone = np.where(np.eye(len(point), dtype=bool)[on_edge], edges, point)
            on_edge[on_edge.copy()] = self._objective(alone) > height - NO_LOSS
            moved = np.where(on_edge, edges, point)
            if (there := float(self._objective(moved[None])[0])) > height - NO_LOSS:
                return moved, there, on_edge
        return point, height, on_edge
