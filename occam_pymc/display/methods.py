"""A methods paragraph, which says only what the result records."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from occam_pymc.classical import BestFit, Complexity, CrossValidation, LikelihoodRatioTest
from occam_pymc.comparison.compare import Comparison
from occam_pymc.display.numbers import counted, listed
from occam_pymc.display.studies import criterion_name
from occam_pymc.display.toolbox import FITS
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.options import derived_seed
from occam_pymc.presentable import Presentable
from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.results import Study

BRIDGE = "bridge sampling (Meng & Wong, 1996)"
ESTIMATORS = {
    "bridge": f"sequential Monte Carlo followed by {BRIDGE}",
    "nuts": f"the No-U-Turn Sampler followed by {BRIDGE}",
    "given": f"{BRIDGE} from existing posterior draws",
    "smc": "independent runs of sequential Monte Carlo",
    "prior": "averaging the likelihood over draws from the prior (Myung & Pitt, 1997)",
    "gibbs": "averaging the likelihood over a Gibbs sample of the prior (Myung & Pitt, 1997)",
    "exact": "evaluating the likelihood, as there were no free parameters",
    "pool": "importance sampling from a proposal shared between data sets",
}


def methods_paragraph(result: Presentable) -> str:
    sentences = _sentences(result)
    if (seed := getattr(result, "random_seed", None)) is not None:
        sentences.append(f"The random seed was {seed}.")
    if isinstance(result, Comparison):
        sentences += _own_origins(result)
    return " ".join([*sentences, f"The software was {_software(result)}."])


def _sentences(result: Any) -> list[str]:
    match result:
        case Evidence():
            return _evidences({"the model": result})
        case Comparison():
            return [*_evidences(result.evidences), *_comparison(result)]
        case Study():
            return _study(result)
        case BestFit():
            starts = counted(result.n_starts, "start")
            return [
                f"Parameters were estimated by {FITS[result.method]} within the support of the "
                f"prior, from {starts}.",
                *_doubts("the fit", {"the model": result.reliable}),
            ]
        case LikelihoodRatioTest():
            return [
                "The nested models were compared by a likelihood-ratio test. Its degrees of "
                f"freedom, {result.df}, were the gain in identified parameters.",
                *_doubts("the p value", {"the test": result.reliable}),
            ]
        case Complexity():
            return [
                f"The log marginal likelihood of {listed(result.table.index)} was split into the "
                "maximum log likelihood and a complexity, which the Laplace approximation divided "
                "among the number of parameters, the functional form and the parameter range "
                "(Myung & Pitt, 1997).",
                _errors(result.table["se"]),
                *_doubts("the estimate", result.table["reliable"]),
            ]
        case CrossValidation():
            return [
                f"We cross-validated {listed(result.table.index)} by refitting, with "
                f"{counted(len(result.pointwise), 'observation')} held out in "
                f"{counted(len(result.folds), 'fold')}.",
                _errors(result.table["mc_se"]),
                *_doubts("the score", result.table["reliable"]),
            ]
    raise TypeError(f"{type(result).__name__} has no methods paragraph.")


def _doubts(what: str, reliable: Mapping[str, bool]) -> list[str]:
    doubted = [name for name, is_reliable in reliable.items() if not is_reliable]
    return [f"Diagnostics marked {what} of {listed(doubted)} as unreliable."] if doubted else []


def _software(result: Presentable) -> str:
    return listed(f"{name} {version}" for name, version in result._versions.items())


def _estimator(result: Evidence) -> str:
    if result.plans.empty:  # A file of format 1 may hold no record, and then its estimates tell.
        ran = result.estimates.index
        is_given = result.method == "bridge" and "smc" not in ran
        return ESTIMATORS["exact" if "exact" in ran else "given" if is_given else result.method]
    sampler, _, proposal = result.plans["used"].idxmax().replace("+", "").partition(", ")
    text = ESTIMATORS["bridge" if proposal and sampler == "smc" else sampler]
    if proposal == "blocks":
        text += ", with conditionally independent parameters integrated out by importance sampling"
    if proposal == "field":
        text += ", with the conditionally normal parameters integrated out exactly"
    if others := len(result.plans) - 1:
        text += f" ({counted(others, 'other attempt')} did not pass the diagnostics)"
    return text


def _errors(errors: Iterable[float]) -> str:
    values = [se for se in errors if np.isfinite(se)] or [np.inf]
    low, high = f"{min(values):.2g}", f"{max(values):.2g}"
    if low == high:
        return f"The Monte Carlo standard error was {low} in natural log units."
    return f"Monte Carlo standard errors ranged from {low} to {high} in natural log units."


def _evidences(evidences: Mapping[str, Evidence]) -> list[str]:
    by_estimator: dict[str, list[str]] = {}
    for name, result in evidences.items():
        by_estimator.setdefault(_estimator(result), []).append(name)
    sentences = [
        f"The log marginal likelihood of {listed(names)} was estimated by {estimator}."
        for estimator, names in by_estimator.items()
    ]
    sentences.append(_errors(result.se for result in evidences.values()))
    sentences += _doubts("the estimate", {name: e.reliable for name, e in evidences.items()})
    if improper := next(iter(evidences.values())).improper:
        sentences.append(
            f"The prior on {listed(improper)} was improper, so only Bayes factors between models "
            "that share it are defined."
        )
    return sentences


def _priors(probabilities: Mapping[str, float]) -> str:
    if len(set(probabilities.values())) == 1:
        return "Models had equal prior probabilities."
    shares = listed(f"{share:.3g} for {name}" for name, share in probabilities.items())
    return f"Prior probabilities were {shares}."


def _comparison(result: Comparison) -> list[str]:
    sentences = [_priors(result.prior_probabilities)] if len(result.evidences) > 1 else []
    if scores := result.pointwise:
        refits = sum(int(table["refitted"].sum()) for table in scores.values())
        parts = " or ".join(dict.fromkeys(_left_out(result, name) for name in scores))
        sentences.append(
            f"Leave-one-out cross-validation (LOO) over {parts} used Pareto-smoothed importance "
            "sampling (Vehtari, Gelman & Gabry, 2017)"
            + (
                f", with {counted(refits, 'refit')} in all where it was in doubt."
                if refits
                else "."
            )
        )
        sentences += _doubts("the LOO", {name: t["reliable"].all() for name, t in scores.items()})
    return sentences


def _left_out(result: Comparison, name: str) -> str:
    count, observations = len(result.pointwise[name]), result[name]._observations.rows.sum()
    if count == observations:
        return counted(count, "observation")
    return f"{counted(count, 'group')} of observations"


def _own_origins(result: Comparison) -> list[str]:
    """Evidences that were finished before the comparison have seeds and software of their own."""
    sentences = []
    for name, member in result.evidences.items():
        if member.random_seed != derived_seed(result.random_seed, name):
            sentences.append(f"The evidence of {name} had its own seed, {member.random_seed}.")
        if member._versions != result._versions:
            sentences.append(f"The evidence of {name} came from {_software(member)}.")
    return sentences


def _study(result: Study) -> list[str]:
    size, models = counted(len(result.index), result.unit), listed(result.models)
    criteria = listed(map(criterion_name, result.criteria))
    if isinstance(result, Recovery):
        generators = listed(result.index.unique("generator"))
        source = ", with parameters drawn from their priors" * result.from_prior
        design = f"{size} simulated from {generators}{source}"
    elif isinstance(result, GroupComparison):
        design = f"each of {size} (by {listed(result.index.names)})"
    else:
        design = f"each of {size} over {listed(result.index.names)}"
    sentences = [f"We compared {models} by {criteria} on {design}."]
    if left_out := len(result.index) - min(len(result._merits(c)) for c in result.criteria):
        sentences.append(f"Summaries leave out {counted(left_out, result.unit)} without scores.")
    if "evidence" in result.criteria:
        sentences += _study_evidences(result)
    if isinstance(result, GroupComparison):
        sentences.append(
            "Log marginal likelihoods were summed over groups, and entered random-effects model "
            "selection with a uniform Dirichlet prior (Stephan et al., 2009; Rigoux et al., 2014), "
            "whose exact posterior was sampled."
        )
    return sentences


def _study_evidences(result: Study) -> list[str]:
    fits = result._fits[np.isfinite(result._fits["evidence"].astype(float))]
    if fits.empty:
        return []
    used = " or by ".join(ESTIMATORS.get(name, name) for name in fits["method"].unique())
    sentences = [f"Log marginal likelihoods were estimated by {used}.", _errors(fits["se"])]
    if doubted := int((~fits["reliable"]).sum()):
        sentences.append(f"Diagnostics marked {doubted:,} of {len(fits):,} as unreliable.")
    return [*sentences, _priors(result.prior_probabilities)]
