"""A model that has seen only some of its observations."""

from copy import copy

import numpy as np
import pytensor.tensor as pt

from occam_pymc.arrays import Array
from occam_pymc.reading.compiled import CompiledModel


def given_only(model: CompiledModel, kept: Array, point: Array) -> CompiledModel:
    """Set the pointwise terms that the flat mask `kept` does not mark to 0.

    The mask is part of the graph, so every route obeys it, and all masks share one compile.
    One `point` shows the shape of each term.
    """
    graph, start = copy(model.graph), 0
    graph.log_terms = dict(model.graph.log_terms)
    terms = next(model.log_terms(point[None], model.terms.observed))
    for rv, term in zip(model.terms.observed, terms, strict=True):
        mask = kept[start : start + term.size].reshape(term.shape[:-1])
        graph.log_terms[rv] = pt.where(pt.constant(np.array(mask)), graph.log_terms[rv], 0.0)
        start += term.size
    masked = CompiledModel(graph, model.terms)
    masked.start = model.start
    return masked
