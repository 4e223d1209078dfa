"""The likelihood-ratio test of a model against a more general one."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.special import chdtrc

from occam_pymc.classical import arguments
from occam_pymc.classical.boundaries import boundary_warnings
from occam_pymc.classical.identification import count_identified
from occam_pymc.classical.multistart import NO_LOSS, SAME_HEIGHT
from occam_pymc.classical.optimum import Search
from occam_pymc.errors import ModelError
from occam_pymc.evidences.fitting import one_thread
from occam_pymc.options import Seed, resolve_seed
from occam_pymc.presentable import Presentable


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest(Presentable):
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the gain in maximum log likelihood.
    df : int
        The gain in identified parameters.
    p_value : float
        From the chi-square distribution.
    max_log_likelihood, n_identified : dict
        For the "restricted" and the "full" model.
    reliable : bool
        False if a boundary spoils the chi-square, or a maximum is in doubt.
    warnings : tuple of str
    """

    statistic: float
    df: int
    p_value: float
    max_log_likelihood: dict[str, float]
    n_identified: dict[str, int]
    reliable: bool
    warnings: tuple[str, ...]


def likelihood_ratio_test(
    restricted: pm.Model,
    full: pm.Model,
    *,
    n_starts: int | None = None,
    potentials: arguments.Roles = None,
    random_seed: Seed = 0,
) -> LikelihoodRatioTest:
    """Test whether `full` fits better than chance would make it, if `restricted` were true.

    Parameters
    ----------
    restricted, full : pm.Model
        Models of the same data. You vouch that the first is a special case of the second.
    n_starts, potentials, random_seed
        As for `best_fit`.

    Examples
    --------
    >>> import occam_models as om, occam_pymc as oc
    >>> x, y = [1, 2, 3, 4, 5, 6], [1.2, 3.9, 9.1, 15.8, 25.3, 35.9]
    >>> test = oc.likelihood_ratio_test(om.linear(x, y), om.polynomial(x, y, 2))
    >>> test.df, test.p_value < 0.001
    (1, True)
    """
    arguments.check_count(n_starts, "n_starts", 1)
    seed, searches, counts = resolve_seed(random_seed), {}, {}
    models = arguments.compile_rivals({"restricted": restricted, "full": full}, potentials)
    with one_thread(), np.errstate(all="ignore"):
        for name, model in models.items():
            if model.layout.discrete:
                raise ModelError(
                    f"{model.label} has a discrete parameter, for which the chi-square does not "
                    "hold. Sum it out, or compare by evidence."
                )
            rng = arguments.stream(seed, name)
            searches[name] = Search(model, rng, n_starts)
            counts[name] = count_identified(searches[name], rng)
        # This finds the restricted fit within the full model, whose own fit must match it.
        boundaries = boundary_warnings(searches["restricted"], searches["full"])
        best = {name: search.most_likely.height for name, search in searches.items()}
        gain, df = best["full"] - best["restricted"], counts["full"] - counts["restricted"]
        if df < 1:
            raise ModelError(
                f"The full model has {counts['full']} identified parameters and the restricted one "
                f"{counts['restricted']}, which leaves no degrees of freedom. Pass the special "
                "case first. If neither is nested in the other, use compare."
            )
        if gain < -SAME_HEIGHT:
            raise ModelError(
                f"The restricted model fits better than the full one, by {-gain:.3g}, so it is not "
                "nested in it. Check the bounds of the priors, raise n_starts, or use compare."
            )
        messages = [f"{k}: {text}" for k, s in searches.items() for text in s.most_likely.doubts]
        messages += boundaries
    arguments.warn(messages)
    statistic = 2 * gain if gain > NO_LOSS else 0.0
    p_value = float(chdtrc(df, statistic))
    return LikelihoodRatioTest(statistic, df, p_value, best, counts, not messages, tuple(messages))
