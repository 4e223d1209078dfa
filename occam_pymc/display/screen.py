"""Reports for a terminal and for a notebook."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from html import escape

from occam_pymc.display.numbers import UNRELIABLE
from occam_pymc.display.report import Report, Table

WIDTH = 88
MOST_ROWS = 24
MOST_WARNINGS = 12
POWER_OF_TEN = re.compile(r"× 10\^(-?\d+)")

# Colours are inherited or translucent, so that any theme shows through. Styles are inline,
# because GitHub and untrusted notebooks drop style sheets.
RULE = "1px solid rgba(128,128,128,.6)"
CELL = "padding:.25em .7em;white-space:pre;font-variant-numeric:tabular-nums"
WARNING = "margin:.4em 0;padding:.3em .7em;border-left:4px solid #e69f00;background:#e69f0022"


def as_text(report: Report) -> str:
    report = _shortened(report)
    blocks = ["\n".join([report.title, *map(_wrapped, report.summary)])]
    for table in report.tables:
        caption = [_wrapped(table.caption)] if len(report.tables) > 1 else []
        blocks.append("\n".join([*caption, *_grid(table), *map(_wrapped, table.notes)]))
    if report.warnings:
        blocks.append("\n".join(["Warnings", *(_wrapped(w, "- ") for w in report.warnings)]))
    return "\n\n".join(blocks)


def as_html(report: Report) -> str:
    report = _shortened(report)
    parts = [_block(report.title, "font-weight:bold;font-size:1.1em")]
    parts += [_block(sentence, "margin:.3em 0") for sentence in report.summary]
    for table in report.tables:
        if len(report.tables) > 1:
            parts.append(_block(table.caption, "font-weight:bold;margin-top:.9em"))
        parts.append(_html_table(table))
        parts += [_block(note, "font-size:.9em;opacity:.8") for note in table.notes]
    parts += [_block(warning, WARNING) for warning in report.warnings]
    # These classes keep MathJax from reading a name such as "$5 or $10" as a formula.
    classes = "occam-pymc tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}" style="max-width:60em">{"".join(parts)}</div>'


def _shortened(report: Report) -> Report:
    warnings = list(report.warnings)
    if (extra := len(warnings) - MOST_WARNINGS) > 1:
        warnings[MOST_WARNINGS:] = [f"There are {extra:,} more in .warnings."]
    return replace(report, tables=[_first_rows(t) for t in report.tables], warnings=warnings)


def _first_rows(table: Table) -> Table:
    if len(hidden := table.rows[MOST_ROWS:]) < 2:
        return table
    is_flagged = any(cell.endswith(UNRELIABLE) for row in hidden for cell in row)
    rest = f"{len(hidden):,} more" + f", some {UNRELIABLE}" * is_flagged
    return replace(table, rows=[*table.rows[:MOST_ROWS], [rest, *["..."] * len(table.header[1:])]])


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid(table: Table) -> list[str]:
    columns = [_padded(column, left=k == 0) for k, column in enumerate(_columns(table))]
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _columns(table: Table) -> list[Sequence[str]]:
    names, *numbers = zip(table.header, *table.rows, strict=True)
    return [names, *map(_hanging, numbers)]


def _hanging(column: Sequence[str]) -> Sequence[str]:
    """Keep the digits in line when only some cells end in a flag."""
    if not any(cell.endswith(UNRELIABLE) for cell in column):
        return column
    return [cell if cell.endswith(UNRELIABLE) else f"{cell}  " for cell in column]


def _padded(column: Sequence[str], left: bool) -> list[str]:
    widths = [sum(map(_width, cell)) for cell in column]
    gaps = [" " * (max(widths) - width) for width in widths]
    return [cell + gap if left else gap + cell for cell, gap in zip(column, gaps, strict=True)]


def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _markup(text: str) -> str:
    # JupyterLab ignores the classes above, but never pairs delimiters across elements.
    text = re.sub(r"[$\\]", r"<span>\g<0></span>", escape(text))
    return POWER_OF_TEN.sub(r'× 10<sup style="line-height:0">\1</sup>', text)


def _block(text: str, style: str) -> str:
    return f'<div style="{style}">{_markup(text)}</div>'


def _html_table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str, style: str = "") -> str:
        sides = ["left", *["right"] * (len(cells) - 1)]
        inside = "".join(
            f'<{tag} style="text-align:{side};{CELL};{style}">{_markup(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{inside}</tr>"

    header, *rows = zip(*_columns(table), strict=True)
    head = row(header, "th", f"border-bottom:{RULE}")
    body = "".join(row(cells, "td") for cells in rows)
    style = (
        f"border-collapse:collapse;color:inherit;font:inherit;margin:.5em 0;border-bottom:{RULE}"
    )
    return (
        f'<div style="overflow-x:auto;scrollbar-color:gray transparent"><table style="{style}">'
        f"<thead>{head}</thead><tbody>{body}</tbody></table></div>"
    )
