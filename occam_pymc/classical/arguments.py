"""What the tools share: reading their models, and checking their arguments."""

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.comparison.model_sets import compile_models, read_models
from occam_pymc.data.observations import describe_data
from occam_pymc.data.same_data import check_same_data
from occam_pymc.errors import EvidenceWarning
from occam_pymc.options import Options, derived_seed
from occam_pymc.reading import CompiledModel

type Roles = Mapping[str, str] | None

LONE_NAME = "model"


def named(models: Any) -> dict[str, Any]:
    """A dict of models, from such a dict or from one model."""
    models = models if isinstance(models, Mapping) else {LONE_NAME: models}
    if not models or not all(isinstance(name, str) for name in models):
        raise TypeError('Pass a model, or a dict of names and models such as {"FLMP": flmp}.')
    return dict(models)


def compile_all(models: Mapping[str, pm.Model], roles: Roles) -> dict[str, CompiledModel]:
    """For the tools that give the prior no weight, and so do not mind an improper one."""
    return compile_models(
        models, roles, label=lambda name: "The model" if name == LONE_NAME else f"Model {name!r}"
    )


def compile_rivals(models: Mapping[str, pm.Model], roles: Roles) -> dict[str, CompiledModel]:
    compiled = compile_all(models, roles)
    check_same_data({name: describe_data(model) for name, model in compiled.items()})
    return compiled


def read_for_evidence(models: Any, options: Options) -> dict[str, CompiledModel]:
    """Check the models as `compare` does."""
    compiled = {}
    for name, member in read_models(named(models), options).items():
        if not isinstance(member, CompiledModel):
            raise TypeError(f"Model {name!r} is a finished Evidence. Pass the pm.Model itself.")
        compiled[name] = member
    return compiled


def stream(seed: int, *names: object) -> np.random.Generator:
    return np.random.default_rng(derived_seed(seed, *names))


def check_count(value: Any, name: str, least: int) -> None:
    if value is not None and (
        not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least
    ):
        raise ValueError(f"{name} is {value!r}. Pass a whole number from {least} up.")


def check_sample_size(value: Any) -> None:
    if value is not None and (
        not isinstance(value, Real) or isinstance(value, bool) or not 1 <= float(value) < np.inf
    ):
        raise ValueError(f"sample_size is {value!r}. Pass one number, from 1 up.")


def warn(messages: Iterable[str]) -> None:
    """A script that only reads the numbers must still hear what is wrong with them."""
    for message in messages:
        warnings.warn(message, EvidenceWarning, stacklevel=3)
