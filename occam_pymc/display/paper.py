"""The tables of a report as Markdown and LaTeX, to paste into a manuscript."""

import re
from collections.abc import Callable

import pandas as pd

from occam_pymc.display.numbers import MISSING, UNRELIABLE
from occam_pymc.display.report import Report, Table
from occam_pymc.display.screen import POWER_OF_TEN

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as arguments of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "²": r"\textsuperscript{2}",
        UNRELIABLE: r"\dag{}",
        MISSING: "--",
    }
)
MARKDOWN = str.maketrans(
    {character: f"\\{character}" for character in "\\`*_[]|$~^"}
    | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)
COMPACT = r"\centering\small\setlength{\tabcolsep}{4pt}"  # So that a comparison fits a page.
MINUS = re.compile(r"(?:^|(?<=[ (]))-(?=\d|inf)")


def latex_text(text: str) -> str:
    def plain(part: str) -> str:
        return MINUS.sub("$-$", part.translate(LATEX))

    return _with_powers(text, plain, lambda power: rf"$\times$ $10^{{{power}}}$")


def markdown_text(text: str) -> str:
    raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    return _with_powers(
        text, lambda part: part.translate(MARKDOWN), lambda power: f"× 10{power.translate(raised)}"
    )


def as_markdown(report: Report) -> str:
    blocks = []
    for table in report.tables:
        sides = ["left", *["right"] * (len(table.header) - 1)]
        grid = _escaped(table, markdown_text).to_markdown(
            index=False, disable_numparse=True, colalign=sides if table.rows else None
        )
        blocks += [f"**{markdown_text(table.caption)}**", grid, *map(markdown_text, table.notes)]
    return "\n\n".join(blocks) + "\n"


def as_latex(report: Report) -> str:
    return "\n".join(
        _escaped(table, latex_text)
        .style.hide(axis="index")
        .to_latex(
            column_format="l" + "r" * (len(table.header) - 1),
            caption=latex_text(" ".join([f"{table.caption}.", *table.notes])),
            position_float="centering",
            hrules=True,
        )
        .replace(r"\centering", COMPACT, 1)
        for table in report.tables
    )


def _escaped(table: Table, escape: Callable[[str], str]) -> pd.DataFrame:
    return table.frame().map(escape).rename(columns=escape)


def _with_powers(text: str, plain: Callable[[str], str], power: Callable[[str], str]) -> str:
    parts = POWER_OF_TEN.split(text)
    return "".join((power if k % 2 else plain)(part) for k, part in enumerate(parts))
