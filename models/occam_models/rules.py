"""How the supports of several cues combine into the probability of a response.

A rule gets one tensor of supports for each factor. Each varies along its own axis only, so
arithmetic broadcasts to the cells while special functions run once for each level.
"""

import math

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

# Rounds off TSD's cusp, where the slope is infinite. It moves p by less than 1e-6.
CUSP = 1e-12


def flmp_rule(*supports: TensorVariable) -> TensorVariable:
    """Multiply the cues' supports and normalise (Oden & Massaro, 1978)."""
    for_a, for_b = math.prod(supports), math.prod(1 - support for support in supports)
    return for_a / (for_a + for_b)


def flmp_choice_rule(*supports: TensorVariable) -> TensorVariable:
    """FLMP for more than two responses, which lie along the last axis."""
    match = math.prod(supports)
    return match / pt.sum(match, axis=-1, keepdims=True)


def lim_rule(*supports: TensorVariable, weights: list[ArrayLike]) -> TensorVariable:
    """Average the supports of the cues that are present (Anderson, 1981)."""
    return sum(support * weight for support, weight in zip(supports, weights, strict=True))


def tsd_rule(*supports: TensorVariable) -> TensorVariable:
    """Add the cues' squared distances from the criterion, with signs (Green & Swets, 1966)."""
    distances = [pm.math.probit(support) for support in supports]
    total = sum(distance * abs(distance) for distance in distances)
    return pm.math.invprobit(total / pt.sqrt(abs(total) + CUSP))
