"""What a result has to say, before it is set as text, HTML, Markdown or LaTeX."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from occam_pymc.display.numbers import UNRELIABLE

UNRELIABLE_NOTE = f"{UNRELIABLE} Unreliable: the diagnostics do not support this number."


@dataclass(frozen=True)
class Table:
    """Cells that are already text. The first column names the rows."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    legend: str = ""

    @classmethod
    def of(
        cls,
        caption: str,
        corner: str,
        names: Iterable[object],
        columns: Mapping[str, Iterable[str]],
        legend: str = "",
    ) -> Table:
        rows = list(zip(map(label, names), *columns.values(), strict=True))
        return cls(caption, [corner, *columns], rows, legend)

    @property
    def notes(self) -> list[str]:
        rows = [[self.caption], *self.rows]
        is_flagged = any(cell.endswith(UNRELIABLE) for row in rows for cell in row)
        return [note for note in (self.legend, UNRELIABLE_NOTE * is_flagged) if note]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=self.header, dtype=object)


@dataclass(frozen=True)
class Report:
    """A title, the conclusion in words, the tables behind it, and what to beware of."""

    title: str
    summary: Sequence[str]
    tables: Sequence[Table]
    warnings: Sequence[str] = ()


def label(name: object) -> str:
    """The name of a model, group or setting, on one line."""
    if isinstance(name, tuple):
        return ", ".join(map(label, name))
    if isinstance(name, pd.Timestamp):
        return str(name).removesuffix(" 00:00:00")
    if isinstance(name, float):
        # pandas reads ids as floats if one is missing, and those need every digit.
        return f"{name:.15g}" if name.is_integer() else f"{name:g}"
    return " ".join(str(name).splitlines())
