"""A density that can be drawn from and resembles the posterior: a mixture behind some warps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.proposals.funnels import fit_recentring, fit_regression, hub_features
from occam_pymc.inference.proposals.mixture import Mixture, fit_mixture
from occam_pymc.inference.proposals.warps import Warp, fit_cells
from occam_pymc.reading.protocol import Target

MAX_COMPONENT_ELEMENTS = 640  # Components times dimensions.
WIDE_VOLUME, WIDE_SHARE, WIDE_DIMENSIONS = 100, 0.12, 8


@dataclass(frozen=True)
class Proposal:
    mixture: Mixture
    warps: Sequence[Warp] = ()

    def warped(self, points: Array) -> tuple[Array, Array]:
        total = np.zeros(len(points))
        for warp in self.warps:
            points, log_jacobian = warp.forward(points)
            total += log_jacobian
        return points, total

    def log_density(self, points: Array) -> Array:
        warped, log_jacobian = self.warped(points)
        return self.mixture.log_density(warped) + log_jacobian

    def placed(self, warped: Array) -> tuple[Array, Array]:
        """Points for these draws of the mixture, and the log density there.

        Warping the points back would lose all digits where a warp's scale is tiny.
        """
        points, log_density = warped, self.mixture.log_density(warped)
        for warp in reversed(self.warps):
            points, log_jacobian = warp.inverse(points)
            log_density += log_jacobian
        return points, log_density

    def draw(
        self, uniforms: Array, normals: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        return self.placed(self.mixture.draw(uniforms, normals, rng))

    def defended(self) -> Proposal:
        """With a wide copy of each component, which reaches thin arms that no fit has seen.

        Only in few dimensions does a volume that can be afforded mean any real width.
        """
        d = self.mixture.means.shape[1]
        if d > WIDE_DIMENSIONS or len(self.mixture) > 24:
            return self
        wide = replace(self.mixture, factors=self.mixture.factors * WIDE_VOLUME ** (1 / max(d, 3)))
        return replace(self, mixture=self.mixture.joined(wide, WIDE_SHARE))

    def draw_at_random(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        normals = rng.standard_normal((self.mixture.means.shape[1], count))
        return self.draw(rng.random(count), normals, rng)


def fit_proposal(
    target: Target,
    points: Array,
    weights: Array,
    size: int,
    previous: Proposal | None = None,
    funnel: bool = False,
    steps: int = 4,
) -> Proposal:
    """Fit to weighted points, with as many of `size` components as they can support."""
    warps: list[Warp] = []
    warped = points
    if funnel:
        features = hub_features(points, weights, list(target.hubs), list(target.discrete))
        for fit in (fit_recentring, fit_regression):
            warps.append(fit(warped, weights, features))
            warped, _ = warps[-1].forward(warped)
    if target.discrete:
        warps.append(fit_cells(warped, weights, target.discrete))
        warped, _ = warps[-1].forward(warped)
    d = target.dimension
    size = int(
        np.clip(
            weights.sum() / (d * (d + 3) + 20),
            1,
            min(size, max(MAX_COMPONENT_ELEMENTS // d, 1), 128),
        )
    )
    # The previous components carry over as a grouping of the points, whatever the warps.
    groups = None
    if previous is not None and len(previous.mixture) > 1:
        groups = previous.mixture.responsibilities(previous.warped(points)[0])
    return Proposal(fit_mixture(warped, weights, size, groups, steps), warps)


def has_funnel_shape(target: Target) -> bool:
    """Whether there are hubs, and other coordinates that could follow them."""
    return 0 < len(target.hubs) + len(target.discrete) < target.dimension
