"""Each private name that we need from another library. A test fails if one moves."""

from dataclasses import dataclass
from typing import ClassVar

from arviz_stats.utils import ELPDData
from pymc.distributions.transforms import _default_transform

# Called, it gives a variable's usual transform; its `register` sets one for a distribution.
usual_transform = _default_transform


@dataclass(kw_only=True, repr=False)
class LOO(ELPDData):
    _kind: ClassVar[str] = "loo"


@dataclass(kw_only=True, repr=False)
class WAIC(ELPDData):
    _kind: ClassVar[str] = "waic"
