"""Numbers that change with a model's prior, likelihood or data, whatever the code that built it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from occam_pymc.arrays import Array
from occam_pymc.comparison.model_sets import Member
from occam_pymc.errors import ZeroEvidenceError
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.exploration import search_prior
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.compiled import flattened

FINGERPRINTS = ("fingerprint", "wide_fingerprint")
POINTS_BY_TERM, WIDE_POINTS, WIDE_BUDGET = 8, 512, 100_000


def fingerprints(member: Member, labels: Array | None) -> dict[str, float]:
    """`labels` are those of `loo_by`, which can change while the density stays."""
    groups = 0.0 if labels is None else _digest(pd.factorize(labels)[0], np.random.default_rng(0))
    if isinstance(member, Evidence):
        return dict(zip(FINGERPRINTS, (member.log_evidence, member.se + groups), strict=True))
    with np.errstate(all="ignore"):
        return dict(zip(FINGERPRINTS, (_by_term(member), _wide(member) + groups), strict=True))


def matches(saved: Mapping[str, Any], member: Member, labels: Array | None) -> bool:
    """Whether the member has each fingerprint that was saved."""
    return all(
        np.isclose(value, saved[name], rtol=1e-11, atol=1e-9)
        for name, value in fingerprints(member, labels).items()
        if not np.isnan(saved.get(name, np.nan))
    )


def _by_term(model: CompiledModel) -> float:
    """Each term at a few draws of the prior."""
    rng = np.random.default_rng(0)
    points = model.target().draw_prior(POINTS_BY_TERM, rng)
    terms = model.prior_terms + model.likelihood_terms
    return _digest(np.hstack([flattened(chunk) for chunk in model.log_terms(points, terms)]), rng)


def _wide(model: CompiledModel) -> float:
    """The whole density at many: a change can lie in a corner, and most may be impossible."""
    rng = np.random.default_rng(0)
    count = WIDE_POINTS if model.layout.dimension else 1
    try:
        return _digest(
            search_prior(Meter(model.target(), WIDE_BUDGET), count, rng).log_density(), rng
        )
    except ZeroEvidenceError:
        return 0.0


def _digest(values: Array, rng: np.random.Generator) -> float:
    squashed = np.nan_to_num(np.arcsinh(values), nan=1.0, posinf=2.0, neginf=3.0)
    return float(np.sum(squashed * rng.normal(size=squashed.shape)))
