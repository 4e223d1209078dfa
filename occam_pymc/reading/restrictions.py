"""A prior that transforms only cut down has the mass that its unrestricted draws keep.

Counting them cannot miss the neck of a funnel, as an integral in the cut prior's coordinates can.
"""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.draws import Start
from occam_pymc.reading.priors import can_draw, is_written_as_normalised
from occam_pymc.reading.protocol import Target
from occam_pymc.reading.transforms import parts_of

# Each is one-to-one inside its range, and NaN outside it.
CUTTING = {"ordered", "log", "logodds", "interval", "log_exp_m1"}


def unrestricted(prior: CompiledModel) -> Target | None:
    """The prior before its cuts, with a likelihood of 1 for the draws that they keep, else 0."""
    graph, priors = prior.graph, dict(prior.priors)
    if prior.terms.prior_potentials:
        return None
    for rv, known in prior.priors.items():
        if known.log_mass is None:
            is_cut = all(part.name in CUTTING for part in parts_of(graph.transforms[rv]))
            if not (is_cut and can_draw(graph, rv) and is_written_as_normalised(graph, rv)):
                return None
            priors[rv] = replace(known, drawable=True)
    if not all(known.drawable for known in priors.values()):
        return None
    start = Start(graph, prior.layout, priors, (), replaces_overflows=False)
    if np.isinf(start.draw(1024, np.random.default_rng(0))).any():  # Rounded onto a bound.
        return None

    def log_density(points: Array) -> tuple[Array, Array]:
        is_kept = np.isfinite(prior.log_prior_terms(points))
        return np.zeros(len(points)), np.where(is_kept, 0.0, -np.inf)

    return Target(prior.layout.dimension, log_density, start.draw, cost=prior.layout.dimension)
