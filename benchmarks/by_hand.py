"""FLMP, LIM and TSD in hand-written NumPy, for one point or a batch along the last axis."""

import numpy as np
from scipy.special import gammaln, ndtr, ndtri


def _tsd(a, b):
    a, b = ndtri(a), ndtri(b)
    total = a * np.abs(a) + b * np.abs(b)
    return ndtr(np.sign(total) * np.sqrt(np.abs(total)))


RULES = {
    "FLMP": lambda a, b: a * b / (a * b + (1 - a) * (1 - b)),
    "LIM": lambda a, b: (a + b) / 2,
    "TSD": _tsd,
}


def table_likelihood(name, counts, trials):
    """The log likelihood as a function of the rows' supports followed by the columns'."""
    hits, misses, rows = counts.ravel() * 1.0, (trials - counts).ravel() * 1.0, len(counts)
    ways = np.sum(gammaln(hits + misses + 1) - gammaln(hits + 1) - gammaln(misses + 1))

    def log_likelihood(supports):
        p = RULES[name](supports[:rows, None], supports[rows:]).reshape(-1, *supports.shape[1:])
        p = p.clip(1e-300, 1 - 1e-16)
        return ways + hits @ np.log(p) + misses @ np.log1p(-p)

    return log_likelihood


def ordered_supports(shape):
    """A smooth map from the unit cube to the supports, under their ordered uniform prior."""
    powers = 1 / np.concatenate([np.arange(levels, 0, -1) for levels in shape])

    def supports(cube):
        left = (1 - cube.T) ** powers
        parts = left[..., : shape[0]], left[..., shape[0] :]
        return 1 - np.concatenate([part.cumprod(axis=-1) for part in parts], axis=-1).T

    return supports
