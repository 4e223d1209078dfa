"""Find a latent Gaussian field: variables that are exactly normal, given the data and the rest."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from pytensor.graph.basic import Variable

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.coordinates import Standardised
from occam_pymc.reading.gradients import gradient_function
from occam_pymc.reading.protocol import Field

SMALLEST_FIELD = 10  # A mixture follows the funnels of fewer coordinates by itself.
MOST_HUBS = 40
MOST_ELEMENTS = 100_000  # Its size times the cost of a point, which one draw of the hubs takes.
TESTED_POINTS = 8


def find_field(model: CompiledModel) -> Field | None:
    """None unless a few other parameters set the field's scales, which is what makes funnels."""
    graph, layout = model.graph, model.layout
    if layout.discrete or model.terms.prior_potentials or layout.dimension <= SMALLEST_FIELD:
        return None
    linear = [
        rv
        for rv in layout.variables
        if isinstance(graph.transforms[rv], Standardised | None) and model.priors[rv].log_mass == 0
    ]
    if len(layout.columns_of(linear)) < SMALLEST_FIELD:
        return None
    members: list[Variable] = []
    for rv in sorted(linear, key=lambda rv: -len(layout.columns[rv])):
        members += [rv] * _is_quadratic(model, layout.columns_of([*members, rv]))
    others = [rv for rv in layout.variables if rv not in members]
    members = [rv for rv in layout.variables if rv in members]
    columns, n_hubs = layout.columns_of(members), len(layout.columns_of(others))
    has_funnel = n_hubs > 1 or any(set(graph.parents(rv)) - set(members) for rv in members)
    is_affordable = n_hubs <= MOST_HUBS and len(columns) * model.target().cost <= MOST_ELEMENTS
    is_last = not any(set(graph.parents(rv)) & set(members) for rv in others)
    if len(columns) < SMALLEST_FIELD or not (has_funnel and is_affordable and is_last):
        return None

    @cache
    def function() -> BatchedFunction | None:
        return gradient_function(model, columns)

    def gradient(points: Array) -> Array | None:
        if (batched := function()) is None:
            return None
        return batched([points[:, columns].T, points.T], len(points))[0].T

    return Field(columns, model.prior_alone(others, []).target(), gradient)


def _is_quadratic(model: CompiledModel, columns: Sequence[int]) -> bool:
    """Along a line, a quadratic has no third differences."""
    rng, target = np.random.default_rng(0), model.target()
    starts = target.draw_prior(TESTED_POINTS, rng)
    steps = np.zeros_like(starts)
    steps[:, columns] = rng.normal(size=(TESTED_POINTS, len(columns)))
    line = (starts + np.arange(4)[:, None, None] * steps).reshape(-1, target.dimension)
    heights = np.add(*target.log_density(line)).reshape(4, -1)
    heights = heights[:, np.isfinite(heights[0])]
    is_flat = np.abs(np.diff(heights, 3, axis=0)) <= 1e-8 * np.abs(heights).max(axis=0, initial=1)
    return bool(heights.size and is_flat.all())
