"""The levels of a factor, and how support for the response runs over them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from occam_models.columns import Label, comma_cure, distinct, folded, listed, refuse, tidy
from occam_models.notices import notify

type Direction = Literal["increasing", "decreasing"] | None
type FactorOrder = str | Sequence[Any] | None
type Order = str | Mapping[Any, FactorOrder] | None

ABSENT = "absent"
MAX_LEVELS = 100


@dataclass(frozen=True)
class Factor:
    """One axis of a table. If its cue can be absent, the axis has one more entry, at the end."""

    name: str
    levels: tuple[Label, ...]
    direction: Direction
    can_be_absent: bool = False

    def __post_init__(self) -> None:
        if not self.levels:
            raise ValueError(f"Factor {self.name!r} has no levels. Leave it out of factors=.")
        if len(self.levels) > MAX_LEVELS:
            raise ValueError(
                f"Factor {self.name!r} has {len(self.levels):,} levels, each with its own "
                f"parameter, and the limit is {MAX_LEVELS}. If it is continuous, bin it with "
                "pandas.cut."
            )

    @property
    def labels(self) -> tuple[Label, ...]:
        """The coordinates of the axis."""
        # Coordinates of mixed types cannot be saved.
        return (*map(str, self.levels), ABSENT) if self.can_be_absent else self.levels

    @property
    def level_dim(self) -> str:
        """The dim of the supports, which have no entry for an absent cue."""
        return f"{self.name}_level" if self.can_be_absent else self.name


def for_each_factor(setting: Any, names: Sequence[str], argument: str, default: Any) -> list[Any]:
    """Spread an argument that is one value for all factors, or a dict by factor name."""
    if not isinstance(setting, Mapping):
        return [setting] * len(names)
    by_name = {str(name): value for name, value in setting.items()}
    check_known(by_name, names, argument)
    return [by_name.get(name, default) for name in names]


def check_known(given: Iterable[str], names: Sequence[str], argument: str) -> None:
    """Refuse an argument that names something other than a factor."""
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{argument}= names {unknown[0]!r}, which is not a factor. Use {listed(names)}."
        )


def axis_factor(name: str, size: int, order: FactorOrder, can_be_absent: bool) -> Factor:
    """Describe an axis of an array. Its levels are numbered from 0 unless `order` lists them."""
    direction, declared = _split_order(name, order, can_be_absent)
    n_levels = size - can_be_absent
    if declared is not None and len(declared) != n_levels:
        raise ValueError(
            f"order= lists {len(declared)} levels of {name!r}, but its axis has {n_levels}. "
            "List one label for each, in the order of the axis."
        )
    return Factor(name, tuple(declared or range(n_levels)), direction, can_be_absent)


def column_factor(
    column: pd.Series, order: FactorOrder, can_be_absent: bool, answered: NDArray[np.bool_]
) -> tuple[Factor, NDArray[np.intp]]:
    """Describe a column, and give each row's place on its axis.

    Only the rows that are `answered` must have a level.
    """
    name = str(column.name)
    direction, declared = _split_order(name, order, can_be_absent)
    if declared is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        categories = (_level(tidy(entry), can_be_absent) for entry in column.cat.categories)
        declared = list(dict.fromkeys(level for level in categories if level is not None))
    codes, entries = distinct(column)
    entries = [_level(entry, can_be_absent) for entry in entries]
    levels = _seen_levels(name, codes, entries) if declared is None else declared
    factor = Factor(name, _one_type(levels), direction, can_be_absent)
    if declared is None and direction is not None:
        _check_sortable(name, levels)
    elif declared is None:
        _report_stray_text(name, levels)

    places = _places(entries, levels)[codes]
    refuse(
        answered & (places < 0),
        column,
        f"which is not among its levels {listed(levels)}. Correct it, or list it in order=.",
    )
    refuse(
        answered & (places == len(levels)) & (not can_be_absent),
        column,
        f"where there is a response. Fill it in or drop the row; if the cue was not "
        f"presented, pass absent=[{name!r}].",
    )
    return factor, places


def column_participants(
    column: pd.Series, answered: NDArray[np.bool_]
) -> tuple[tuple[Label, ...], NDArray[np.intp]]:
    """Return the participants' labels, and each row's place among them."""
    codes, entries = distinct(column)
    labels = _seen_levels(str(column.name), codes, entries)
    _report_stray_text(str(column.name), labels)
    places = _places(entries, labels)[codes]
    refuse(
        answered & (places == len(labels)),
        column,
        "where there is a response. Fill in the participant, or drop the row.",
    )
    return _one_type(labels), places


def _split_order(
    name: str, order: FactorOrder, can_be_absent: bool
) -> tuple[Direction, list[Label] | None]:
    """Return the direction, and the levels if the user listed them."""
    if order is None:
        return None, None
    if isinstance(order, str | set | frozenset) or not np.iterable(order):
        if (word := folded(tidy(order))) in ("increasing", "decreasing"):
            return word, None
        raise ValueError(
            f"The order of {name!r} is {order!r}. Use 'increasing', 'decreasing', None or a "
            "list of its levels from least to most support."
        )
    entries = (_level(tidy(entry), can_be_absent) for entry in order)
    levels = [level for level in entries if level is not None]
    if len(set(levels)) < len(levels):
        raise ValueError(f"order= repeats a level of {name!r} in {listed(levels)}. List each once.")
    return "increasing", levels


def _level(entry: Label | None, can_be_absent: bool) -> Label | None:
    return None if can_be_absent and folded(entry) == ABSENT else entry


def _seen_levels(name: str, codes: NDArray[np.intp], entries: list[Label | None]) -> list[Label]:
    """Return the sorted levels of a column, each in its commonest spelling."""
    uses = np.bincount(codes, minlength=len(entries)).tolist()
    spellings: dict[Label, dict[Label, int]] = {}
    for entry, count in zip(entries, uses, strict=True):
        if entry is not None:
            tally = spellings.setdefault(folded(entry), {})
            tally[entry] = tally.get(entry, 0) + count
    if merged := [sorted(tally) for tally in spellings.values() if len(tally) > 1]:
        notify(
            f"Labels of {name!r} that differ only in letter case count as one: "
            f"{listed(merged, most=5)}. If they are different things, rename them."
        )
    keys = sorted(spellings, key=lambda key: (isinstance(key, str), key))
    return [max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in keys]


def _check_sortable(name: str, levels: list[Label]) -> None:
    texts = [level for level in levels if isinstance(level, str)]
    if not texts:
        return
    cure = comma_cure(texts) or (
        f"List them from least to most support, as in order={{{name!r}: {listed(levels)}}}, "
        f"or pass order={{{name!r}: None}} for unordered supports."
    )
    if len(texts) < len(levels):
        cure += f" If {name!r} should hold only numbers, correct or drop those rows."
    raise ValueError(f"The labels {listed(texts)} of {name!r} are text, so have no order. {cure}")


def _report_stray_text(name: str, levels: list[Label]) -> None:
    texts = [level for level in levels if isinstance(level, str)]
    if 0 < len(texts) < len(levels):
        notify(
            f"Among the numbers in {name!r} is the text {listed(texts, most=5)}. Each counts as "
            "a label of its own. If that is a slip, correct or drop those rows."
        )


def _places(entries: list[Label | None], levels: list[Label]) -> NDArray[np.intp]:
    """Find entries among the levels. A blank goes after the last, and a stranger gets -1."""
    exact = {level: place for place, level in enumerate([*levels, None])}
    # Case matters where the user lists both spellings, as in the phonetic "s" and "S".
    keys = pd.Series([folded(level) for level in levels], dtype=object).drop_duplicates(keep=False)
    loose = dict(zip(keys, keys.index, strict=True))
    return np.array([exact.get(e, loose.get(folded(e), -1)) for e in entries], dtype=np.intp)


def _one_type(levels: list[Label]) -> tuple[Label, ...]:
    """Write numbers as text if any level is text: coordinates of mixed types cannot be saved."""
    return tuple(map(str, levels) if any(isinstance(level, str) for level in levels) else levels)
