"""Wilks' theorem needs the restricted model to lie well inside the full one. Does it?"""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.multistart import NO_LOSS, Optimum
from occam_pymc.classical.optimum import Search
from occam_pymc.data.observations import read_observations
from occam_pymc.data.same_data import pairing

SIMULATE = "Simulate the statistic under the restricted model, or use compare."
MISMATCH = 0.05  # In the log likelihood of one observation.


def boundary_warnings(restricted: Search, full: Search) -> list[str]:
    messages = [
        f"The best fit of the {name} model has {edges} on a bound or tied, so the statistic "
        f"may not follow the chi-square. {SIMULATE}"
        for name, search in (("restricted", restricted), ("full", full))
        if (edges := search.on_edge(search.most_likely))
    ]
    if (found := _twin(restricted, full)) is None:
        return messages
    twin, mismatch = found
    if mismatch > MISMATCH:
        messages.append(
            "No values of the full model reproduce the restricted model's best fit, so the two do "
            "not seem to be nested, and the p-value has no meaning. Use compare."
        )
    elif edges := full.on_edge(twin):
        has_gained = full.most_likely.height - restricted.most_likely.height > NO_LOSS
        advice = (
            "With one such parameter and df = 1, halve the p-value. Otherwise use compare."
            if has_gained
            else "The statistic is 0, and so the p-value is 1 all the same."
        )
        messages.append(
            f"The restricted model lies on a boundary of {edges} in the full one, so the "
            f"chi-square does not hold. {advice}"
        )
    return messages


def _twin(restricted: Search, full: Search) -> tuple[Optimum, float] | None:
    """The point of the full model that best mimics the restricted fit, and its worst miss."""
    if restricted.model.terms.likelihood_potentials or full.model.terms.likelihood_potentials:
        return None
    points = restricted.most_likely.point[None], full.most_likely.point[None]
    theirs = read_observations(restricted.model, points[0][0])
    ours = read_observations(full.model, points[1][0])
    if (order := pairing(ours, theirs)) is None or ours.rows.sum() != len(order):
        return None
    wanted = restricted.model.pointwise(points[0], theirs.rows)[order]
    # Log likelihoods alone cannot tell a prediction that is too high from one as much too low.
    means = restricted.responses.expected_values(points[0])
    has_means = np.array_equal(restricted.responses.values, full.responses.values)
    unit = (np.std(full.responses.values) or 1.0) if has_means and len(means) else 1.0

    def misses(points: Array) -> Array:
        terms = full.model.pointwise(points, ours.rows) - wanted
        if not has_means:
            return terms
        return np.vstack([terms, 10 * (full.responses.expected_values(points) - means) / unit])

    twin = full.maximise(lambda points: -100 * np.log1p(full.sum_of_squares(misses, points)))
    return twin, float(np.abs(misses(twin.point[None])).max())
