"""Each private name that we need from another library. A test fails if one moves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pymc.distributions.transforms import _default_transform

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

# Called, it gives a variable's usual transform; its `register` sets one for a distribution.
usual_transform = _default_transform

# The kinds of score, as ArviZ spells them.
LOO, WAIC = "loo", "waic"


def elpd_data(kind: str, **fields: Any) -> ELPDData:
    """ArviZ's container of scores, which takes its kind from a private class variable."""
    from arviz_stats.utils import ELPDData  # Slow to import.

    @dataclass(kw_only=True, repr=False)
    class Score(ELPDData):
        _kind: ClassVar[str] = kind

    return Score(**fields)
