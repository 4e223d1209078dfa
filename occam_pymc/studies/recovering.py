"""Simulate from each model, and see which model each criterion chooses."""

from collections.abc import Callable, Collection, Mapping
from itertools import batched
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.comparison.compare import read_probabilities
from occam_pymc.data.simulation import Responses, check_fixed_design
from occam_pymc.evidences.fitting import confirmed
from occam_pymc.options import Seed, derived_seed
from occam_pymc.reading import compile_model
from occam_pymc.studies.checkpoints import Location
from occam_pymc.studies.conduct import Conduct
from occam_pymc.studies.fixed_design import FixedDesign
from occam_pymc.studies.generators import Generator, Parameters, Simulator, Source, read_sources
from occam_pymc.studies.limits import check_simulated_values, check_units
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.scoring import Job, Settings, Unit

DEFAULT_SE = 0.05
LABELS = ("parameters", "generator", "dataset")


def recover(
    models: Mapping[str, pm.Model] | Callable[[Any], Mapping[str, pm.Model]],
    *,
    n_datasets: int = 100,
    parameters: Parameters = None,
    generators: Mapping[str, pm.Model | Simulator] | None = None,
    criteria: Collection[str] = ("evidence", "sse"),
    keep_draws: bool = False,
    cores: int | None = None,
    checkpoint: Location = None,
    random_seed: Seed = None,
    **options: Any,
) -> Recovery:
    """Simulate data sets from each model, and score every model on every one of them.

    Parameters
    ----------
    models : dict or callable
        Maps names to `pm.Model`s. Their responses are placeholders that simulated ones replace,
        and all else stays fixed. Where the design depends on the responses, as in learning
        models, pass a function ``build(data)`` that returns such a dict, with `generators`.
    n_datasets : int, default 100
        How many to simulate from each generator at each parameter set.
    parameters : dict, optional
        ``{set name: {variable: value}}``. Each model takes the variables that it has, and
        ``{set name: {model name: {variable: value}}}`` gives one its own. By default, each
        data set has new parameters from the normalised prior.
    generators : dict, optional
        What to simulate from, in place of the models: other `pm.Model`s, or functions
        ``simulate(rng)``. A function returns the responses (a dict of them, if several
        variables are observed), or with ``build``, whatever that takes.
    criteria : list of str
        Any of "evidence", "sse", "aic", "bic", "loo" and "waic".
    keep_draws, cores, checkpoint, random_seed, **options
        As for `compare_groups`, except that `target_se` is 0.05 by default.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> def rates(name, shape):
    ...     with pm.Model() as model:
    ...         pm.Binomial("y", n=50, p=pm.Uniform(name, shape=shape), observed=[0, 0])
    ...     return model
    >>> models = {"same": rates("rate", ()), "different": rates("rates", 2)}
    >>> sets = {"far apart": {"rate": 0.5, "rates": [0.1, 0.9]}}
    >>> result = oc.recover(models, n_datasets=10, parameters=sets, random_seed=1)
    >>> float(result.confusion().loc["different", "different"])
    1.0
    """
    if not isinstance(n_datasets, Integral) or isinstance(n_datasets, bool) or n_datasets < 1:
        raise ValueError(f"n_datasets is {n_datasets!r}. Pass a whole number from 1 up.")
    if options.get("target_se") is None:
        options["target_se"] = DEFAULT_SE
    conduct = Conduct(
        Recovery, "recover", criteria, keep_draws, cores, checkpoint, random_seed, options
    )
    settings = conduct.settings
    fixed = None
    if callable(models) and not isinstance(models, pm.Model):
        sources = read_sources(_read_generators(generators, None), parameters)
        job = _rebuilding(models, sources, settings)
    else:
        job = fixed = FixedDesign(settings, models=models)
        read_probabilities(settings.prior_probabilities, list(fixed.compiled))
        given = fixed.compiled if generators is None else _read_generators(generators, settings)
        sources = read_sources(given, parameters)
    check_units(len(sources) * int(n_datasets), Recovery.unit, "Lower n_datasets.")
    datasets: Responses = {}
    if fixed is None:
        labels = [(s.parameters, s.name, k) for s in sources for k in range(n_datasets)]
        units = [Unit(k, label, label) for k, label in enumerate(labels)]
    else:
        units, datasets = _simulated(fixed, sources, n_datasets)
    return conduct.run(
        job,
        units,
        LABELS,
        {"simulated data": datasets},
        datasets=datasets,
        from_prior=generators is None and parameters is None,
        _remarks=tuple(remark for source in sources if (remark := source.remark)),
    )


def _read_generators(generators: Any, settings: Settings | None) -> dict[str, Generator]:
    """Without `settings`, only functions will do."""
    expected = "functions simulate(rng)" + (" or to pm.Models" if settings else ", for build")
    if not isinstance(generators, Mapping) or not generators:
        raise TypeError(f"generators must map names to {expected}.")
    read: dict[str, Generator] = {}
    for name, generator in generators.items():
        is_model = isinstance(generator, pm.Model)
        if not isinstance(name, str) or not (settings if is_model else callable(generator)):
            raise TypeError(f"generators must map names to {expected}. Check {name!r}.")
        if is_model and settings:
            roles, own = settings.options.potentials or {}, [p.name for p in generator.potentials]
            roles = {key: role for key, role in roles.items() if key in own}
            generator = compile_model(generator, f"Generator {name!r}", roles)
            check_fixed_design(generator)
            generator = confirmed(generator)
        read[name] = generator
    return read


def _rebuilding(build: Callable[[Any], Any], sources: list[Source], settings: Settings) -> Job:
    """Each data set is simulated where it is scored, and gets models of its own."""
    simulators: dict[str, Any] = {source.name: source.generator for source in sources}

    def simulate_and_build(label: tuple[str, str, int]) -> Any:
        rng = np.random.default_rng(derived_seed(settings.seed, *label))
        return build(simulators[label[1]](rng))

    return Job(settings, simulate_and_build)


def _simulated(job: FixedDesign, sources: list[Source], count: int) -> tuple[list[Unit], Responses]:
    """The units, and all their responses in one array for each observed variable."""
    like, n_units = job.template, len(sources) * count
    check_simulated_values(n_units * sum(array.size for array in like.values()))
    labels = [(source.parameters, source.name) for source in sources]
    drawn = [
        source.draw(count, like, np.random.default_rng(derived_seed(job.settings.seed, *label)))
        for source, label in zip(sources, labels, strict=True)
    ]
    datasets = {name: np.concatenate([part[name] for part in drawn]) for name in like}
    rows = ({name: array[k] for name, array in datasets.items()} for k in range(n_units))
    parts = zip(labels, batched(rows, count, strict=True), strict=True)
    return [unit for label, part in parts for unit in job.add(label, part)], datasets
