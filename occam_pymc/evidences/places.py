"""Put the point that a doubt is about into words."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import Check
from occam_pymc.inference.result import Result
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.variables import evaluate_at


def with_places(result: Result, model: CompiledModel) -> Result:
    """Say where a mode is, by the values that lie furthest from the posterior draws."""

    def where(place: Array) -> str:
        rng, variables = np.random.default_rng(0), model.layout.variables
        draws = result.draws.reshape(-1, len(place))
        points = np.r_[place[None], draws[:: 1 + len(draws) // 200]]
        found = []
        for rv, values in zip(variables, evaluate_at(model, variables, points, rng), strict=True):
            assert values is not None
            gaps = np.abs(values[0] - values[1:].mean(axis=0)) / (values[1:].std(axis=0) + 1e-300)
            index = np.unravel_index(np.argmax(gaps), gaps.shape)
            name = f"{rv.name}[{', '.join(map(str, index))}]" if index else rv.name
            found.append((float(np.max(gaps)), f"{name} = {values[0][index]:.3g}"))
        found.sort(reverse=True)
        return ", near " + " and ".join(text for gap, text in found[:3] if gap >= found[0][0] / 2)

    def placed(check: Check) -> Check:
        if check.place is None:
            return check
        return replace(check, doubt=check.doubt.replace("{where}", where(check.place)))

    attempts = (a._replace(outcome=a.outcome.replace("{where}", "")) for a in result.attempts)
    return replace(result, checks=tuple(map(placed, result.checks)), attempts=tuple(attempts))
