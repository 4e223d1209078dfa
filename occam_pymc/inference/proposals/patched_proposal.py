"""A proposal for the bulk of a posterior, with extra Gaussians where that left gaps."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.proposals.mixture import Mixture
from occam_pymc.inference.proposals.proposal import Proposal


@dataclass(frozen=True)
class PatchedProposal:
    """The patches lie in plain coordinates: warps fitted to the bulk bend the arms further."""

    bulk: Proposal
    patches: Mixture | None = None
    share: float = 0.0
    unreached: float = 0.0  # About how much of the posterior it still leaves out.

    def with_patch(self, patch: Mixture, share: float) -> PatchedProposal:
        total = self.share + share * (1 - self.share)
        patches = patch if self.patches is None else self.patches.joined(patch, share / total)
        return PatchedProposal(self.bulk, patches, total)

    def log_density(self, points: Array) -> Array:
        return self.log_density_from_bulk(points, self.bulk.log_density(points))

    def draw(
        self, uniforms: Array, normals: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        if self.patches is None:
            return self.bulk.draw(uniforms, normals, rng)
        points, log_bulk = np.empty(normals.shape).T, np.empty(len(uniforms))
        in_patch, in_bulk = uniforms < self.share, uniforms >= self.share
        rest = (uniforms[in_bulk] - self.share) / (1 - self.share)
        points[in_bulk], log_bulk[in_bulk] = self.bulk.draw(rest, normals[:, in_bulk], rng)
        patched = self.patches.draw(uniforms[in_patch] / self.share, normals[:, in_patch], rng)
        points[in_patch], log_bulk[in_patch] = patched, self.bulk.log_density(patched)
        return points, self.log_density_from_bulk(points, log_bulk)

    def log_density_from_bulk(self, points: Array, log_bulk: Array) -> Array:
        if self.patches is None:
            return log_bulk
        log_patches = np.log(self.share) + self.patches.log_density(points)
        return np.logaddexp(np.log1p(-self.share) + log_bulk, log_patches)
