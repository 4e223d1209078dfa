"""Small PyMC models whose log evidence is known exactly.

Every public function of the modules below takes no arguments and returns a `Case`. Its exact
value comes from a closed form, a finite sum or quadrature, never from PyMC.

Restricted priors are normalised, which PyMC's own logp omits. Improper priors are left as written.
"""

import inspect

from tests.truth.case import Case
from tests.truth.cases import (
    discrete,
    graphs,
    likelihoods,
    operations,
    ordered,
    posteriors,
    priors,
    restricted,
)

__all__ = ["CASES", "Case"]

CASES = {
    name: function
    for module in (
        priors,
        ordered,
        restricted,
        posteriors,
        discrete,
        likelihoods,
        graphs,
        operations,
    )
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
}
