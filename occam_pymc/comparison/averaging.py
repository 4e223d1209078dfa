"""Inference across models: averaged posteriors, and Bayes factors between families."""

from collections.abc import Collection, Hashable, Mapping
from numbers import Integral, Real
from warnings import warn

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from occam_pymc.arrays import normalised, resample
from occam_pymc.errors import EvidenceWarning
from occam_pymc.evidences.evidence import Estimate, Evidence
from occam_pymc.options import Seed, derived_seed, resolve_seed

type Family = str | Collection[str]


class AcrossModels:
    """The methods of `Comparison` that pool its models."""

    evidences: Mapping[str, Evidence]
    prior_probabilities: Mapping[str, float]
    random_seed: int

    def __getitem__(self, name: str) -> Evidence:
        raise NotImplementedError

    def averaged_draws(
        self,
        quantity: str | Mapping[str, str | float],
        *,
        draws: int = 4000,
        random_seed: Seed = None,
    ) -> xr.DataArray:
        """Posterior draws of a shared quantity, from each model in proportion to its probability.

        Parameters
        ----------
        quantity : str or dict
            A variable or Deterministic of every model. A dict gives its name in each model, or
            the number at which that model fixes it; models that it leaves out are not averaged.
        draws : int, default 4000
        random_seed : int or Generator, optional
            By default it follows from the comparison's own.

        Returns
        -------
        DataArray
            With the dims `chain`, `draw` and the quantity's own. The coordinate `model` says
            where each draw came from.

        Examples
        --------
        >>> import occam_models as om, occam_pymc as oc
        >>> models = om.retention_models([1, 3, 6], [19, 15, 9], trials=20)
        >>> oc.compare(models, random_seed=1).averaged_draws("p").shape
        (1, 4000, 3)
        """
        if not isinstance(draws, Integral) or draws < 1:
            raise ValueError(f"draws is {draws!r}. Pass a whole number from 1 up.")
        sources = (
            quantity if isinstance(quantity, Mapping) else dict.fromkeys(self.evidences, quantity)
        )
        names, log_weights = self._weighed(list(sources))
        pools = _aligned({name: self._draws_of(name, sources[name]) for name in names})
        if doubtful := [name for name in names if not self[name].reliable]:
            message = f"The evidence of {doubtful} is unreliable, and so are the models' weights."
            warn(f"{message} See the comparison's warnings.", EvidenceWarning, stacklevel=2)
        seed = derived_seed(self.random_seed, "average") if random_seed is None else random_seed
        rng = np.random.default_rng(resolve_seed(seed))
        counts = np.bincount(resample(log_weights, draws, rng), minlength=len(names))
        parts = [
            pool.isel(draw=np.resize(rng.permutation(pool.sizes["draw"]), count))
            for pool, count in zip(pools, counts, strict=True)
        ]
        pooled = xr.concat(parts, "draw").assign_coords(model=("draw", np.repeat(names, counts)))
        pooled = pooled.isel(draw=rng.permutation(draws)).assign_coords(draw=np.arange(draws))
        name = next(source for source in sources.values() if isinstance(source, str))
        return pooled.expand_dims(chain=[0]).rename(name)

    def family_log_bayes_factor(self, a: Family, b: Family) -> Estimate:
        """The log Bayes factor for the models named in `a` over those in `b`.

        A family's evidence is the mean of its members', weighted by their prior probabilities.
        So a family gains nothing from being large.

        Examples
        --------
        >>> import occam_models as om, occam_pymc as oc
        >>> models = om.integration_models([[1, 5, 9], [4, 13, 19]], trials=20)
        >>> result = oc.compare(models, random_seed=1)
        >>> result.family_log_bayes_factor(["FLMP", "TSD"], "LIM").value > 0
        True
        """
        first, second = self._family_evidences({"a": a, "b": b})
        se = float(np.hypot(first.se, second.se))
        return Estimate(first.value - second.value, se, first.reliable and second.reliable)

    def families(self, families: Mapping[str, Family]) -> pd.DataFrame:
        """A table like `table`, for families of models: a dict of names and their members.

        A family's prior probability is the sum of its members'. Models that are in no family
        are left out.

        Examples
        --------
        >>> import occam_models as om, occam_pymc as oc
        >>> models = om.integration_models([[1, 5, 9], [4, 13, 19]], trials=20)
        >>> result = oc.compare(models, random_seed=1)
        >>> result.families({"nonlinear": ["FLMP", "TSD"], "linear": ["LIM"]}).index[0]
        'nonlinear'
        """
        if not isinstance(families, Mapping) or not families:
            raise TypeError('Pass a dict of families, such as {"nonlinear": ["FLMP", "TSD"], ...}.')
        table = pd.DataFrame(self._family_evidences(families), pd.Index(families, name="family"))
        table = table.rename(columns={"value": "log_evidence"})
        best = table["log_evidence"].idxmax()
        log_priors = [np.log(self._priors(family).sum()) for family in families.values()]
        table = table.assign(
            log_bf=table["log_evidence"] - table["log_evidence"][best],
            log_bf_se=np.hypot(table["se"], table["se"][best]).where(table.index != best, 0.0),
            prior_probability=normalised(np.array(log_priors)),
            probability=normalised(table["log_evidence"].to_numpy() + log_priors),
        )
        table["reliable"] = table.pop("reliable")
        return table.sort_values("log_evidence", ascending=False)

    def _priors(self, family: Family) -> np.ndarray:
        return np.array([self.prior_probabilities[name] for name in _members(family)])

    def _weighed(self, family: Family) -> tuple[list[str], np.ndarray]:
        """The members, and the log of each one's evidence times its share of the family's prior."""
        names = _members(family)
        evidences, priors = [self[name].log_evidence for name in names], self._priors(names)
        if not priors.sum():
            raise ValueError(f"Name at least one model with a prior probability; {names} has none.")
        with np.errstate(divide="ignore"):
            return names, np.log(priors / priors.sum()) + evidences

    def _family_evidences(self, families: Mapping[str, Family]) -> list[Estimate]:
        everyone = pd.Index([name for family in families.values() for name in _members(family)])
        if everyone.has_duplicates:
            twice = everyone[everyone.duplicated()][0]
            raise ValueError(f"Model {twice!r} is named twice. Put each model in one family only.")
        estimates = []
        for names, log_weights in map(self._weighed, families.values()):
            se = np.linalg.norm(normalised(log_weights) * [self[name].se for name in names])
            reliable = all(self[name].reliable for name in names)
            estimates.append(Estimate(float(logsumexp(log_weights)), float(se), reliable))
        return estimates

    def _draws_of(self, model: str, source: str | float) -> xr.DataArray | float:
        if isinstance(source, Real):
            return float(source)
        posterior = self[model].idata["posterior"].to_dataset()
        if source not in posterior.data_vars:
            raise KeyError(
                f"Model {model!r} has no {source!r} among its draws, only {list(posterior)}. Add "
                "it as a Deterministic, or pass a dict of names or fixed values by model."
            )
        chains = [chain.drop_vars("draw") for chain in posterior[source].transpose("chain", ...)]
        return xr.concat(chains, "draw", coords="minimal", compat="override").drop_vars("chain")


def _members(family: Family) -> list[str]:
    return [family] if isinstance(family, str) else list(family)


def _made_up_dims(pool: xr.DataArray) -> list[Hashable]:
    return [dim for dim in pool.dims if str(dim).startswith(f"{pool.name}_dim_")]


def _aligned(pools: Mapping[str, xr.DataArray | float]) -> list[xr.DataArray]:
    """All in one layout. A scalar, or a fixed number, stands for every element."""
    arrays = {name: pool for name, pool in pools.items() if isinstance(pool, xr.DataArray)}
    if not arrays:
        raise ValueError("The quantity is fixed in every model. Name a variable for at least one.")
    widest = max(arrays, key=lambda name: (arrays[name].ndim, -len(_made_up_dims(arrays[name]))))
    layout, aligned = arrays[widest].isel(draw=0), []
    for name, pool in pools.items():
        pool = pool if isinstance(pool, xr.DataArray) else xr.DataArray([pool], dims="draw")
        # Dims without a name of their own stand, in order, for those that are still missing.
        made_up = _made_up_dims(pool)
        missing = [dim for dim in layout.dims if dim in made_up or dim not in pool.dims]
        if [pool.sizes[dim] for dim in made_up] == [layout.sizes[dim] for dim in missing]:
            pool = pool.drop_vars(made_up).rename(dict(zip(made_up, missing, strict=True)))
            pool = pool.assign_coords({dim: layout[dim] for dim in missing})
        labels = {dim: set(index) for dim, index in pool.indexes.items()}
        if labels and labels != {dim: set(index) for dim, index in layout.indexes.items()}:
            raise ValueError(
                f"Models {widest!r} and {name!r} differ in the shape or labels of this quantity. "
                "Give it the same dims and coords in both."
            )
        pool = pool.reindex_like(layout).broadcast_like(layout)
        aligned.append(pool.transpose("draw", *layout.dims))
    return aligned
