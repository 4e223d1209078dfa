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

BLANK_FINGERPRINTS = {"fingerprint": np.nan, "wide_fingerprint": np.nan, "probes": ""}
POINTS_BY_TERM, WIDE_POINTS, WIDE_BUDGET = 8, 512, 100_000
POSTERIOR_PROBES = 4


def fingerprints(member: Member, labels: Array | None, probes: Array) -> dict[str, Any]:
    """`probes` are flat points where the scores came from, which may be far from the prior's bulk.

    `labels` are those of `loo_by`, which can change while the density stays.
    """
    rng = np.random.default_rng(0)
    wide = 0.0 if labels is None else _digest(pd.factorize(labels)[0], rng)
    if isinstance(member, Evidence):
        return {"fingerprint": member.log_evidence, "wide_fingerprint": member.se + wide}
    with np.errstate(all="ignore"):
        if d := member.layout.dimension:
            there = Meter(member.target(), np.inf).evaluate(
                np.resize(probes, (probes.size // d, d))
            )
            wide += _digest(there.log_density(), rng)
        return {
            "fingerprint": _by_term(member),
            "wide_fingerprint": _wide(member) + wide,
            "probes": probes.astype("<f8").tobytes().hex(),
        }


def is_verifiable(saved: Mapping[str, Any]) -> bool:
    """The first release kept too little, and some of its scores were wrong."""
    return "wide_fingerprint" in saved


def matches(saved: Mapping[str, Any], member: Member, labels: Array | None) -> bool:
    """Whether the member has each fingerprint that was saved."""
    found = fingerprints(
        member, labels, np.frombuffer(bytes.fromhex(saved.get("probes", "")), "<f8")
    )
    return all(
        np.isclose(found[name], saved[name], rtol=1e-11, atol=1e-9)
        for name in ("fingerprint", "wide_fingerprint")
        if name in saved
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
