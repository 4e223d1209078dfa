"""Bayes factors with honest error bars for PyMC models."""

from occam_pymc.priors import OrderedUniform, ordered_from_normal

__all__ = ["OrderedUniform", "ordered_from_normal"]
