"""The log likelihoods of many data sets of one design, as one matrix product.

In an exponential family, an observation's log likelihood for any response is a combination of
those for a few others, plus a constant: two others for a binomial, three for a normal. The
combinations are found numerically, so no distribution has to be known by name.
"""

from collections.abc import Sequence

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.protocol import Family

PROBES = 24
MAX_REFERENCES = 8
MAX_OBSERVATIONS = 400
TOLERANCE = 1e-6


def linear_family(models: Sequence[CompiledModel], rng: np.random.Generator) -> Family | None:
    """`models` differ only in their responses. None if their likelihoods have no such form."""
    if models[0].n_observed_values > MAX_OBSERVATIONS:
        return None
    targets = [model.target() for model in models]
    # The best of some prior draws, since rounding swamps the terms far out in the tails.
    probes = targets[0].draw_prior(8 * PROBES, rng)
    probes = probes[np.argsort(-targets[0].log_density(probes)[1], kind="stable")[:PROBES]]
    terms = np.stack([model.pointwise(probes) for model in models], axis=-1)
    if not np.isfinite(terms).all():
        return None
    means = terms.mean(axis=1, keepdims=True)
    centred = terms - means  # Observations, probes, data sets.
    chosen, residuals = list[int](), centred
    weights = np.empty(0)
    while not chosen or np.abs(residuals).max() > TOLERANCE:
        if len(chosen) == MAX_REFERENCES:
            return None
        chosen.append(int((np.abs(residuals).max(axis=1) > TOLERANCE).sum(axis=0).argmax()))
        weights = np.linalg.pinv(centred[..., chosen], rtol=1e-10) @ centred
        residuals = centred - centred[..., chosen] @ weights
    constants = (means - means[..., chosen] @ weights).sum(axis=(0, 1))

    def features(points: Array) -> Array:
        return np.concatenate([models[k].pointwise(points) for k in chosen])

    def log_prior(points: Array) -> Array:
        return targets[0].log_density(points)[0]

    coefficients = weights.transpose(2, 1, 0).reshape(len(models), -1)
    return Family(targets, log_prior, features, coefficients, constants)
