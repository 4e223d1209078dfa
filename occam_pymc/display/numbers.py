"""Numbers as text. This is the only place where anything is rounded."""

import math
from collections.abc import Iterable

MISSING = "–"
UNRELIABLE = "†"
MOST_DECIMALS = 4
# The bands of Lee and Wagenmakers (2014) by their lower ends. They call the lowest "anecdotal".
STRENGTHS = ((100, "extreme"), (30, "very strong"), (10, "strong"), (3, "moderate"), (0, "weak"))


def flagged(text: str, reliable: bool) -> str:
    return text if reliable or text == MISSING else f"{text} {UNRELIABLE}"


def fixed(value: float, decimals: int = 2) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:z.{decimals}f}" if abs(value) < 1e12 else f"{value:.6g}"


def significant(value: float) -> str:
    """Three digits, for quantities of any scale."""
    if math.isnan(value):
        return MISSING
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:z.3g}"


def decimals_for(errors: Iterable[float]) -> int:
    """Enough decimals to show a digit of the smallest error, and at least two."""
    smallest = min((se for se in errors if 0 < se < math.inf), default=0.001)
    return min(max(-math.floor(math.log10(smallest)), 2), MOST_DECIMALS)


def with_error(value: float, se: float, reliable: bool = True, decimals: int | None = None) -> str:
    decimals = decimals_for([se]) if decimals is None else decimals
    text = fixed(value, decimals)
    if math.isfinite(value) and not math.isnan(se):
        # An error that rounds to zero would claim that the value is exact.
        text += f" ± {fixed(max(se, 10.0**-decimals) if se else 0.0, decimals)}"
    return flagged(text, reliable)


def with_errors(
    values: Iterable[float], errors: Iterable[float], reliable: Iterable[bool]
) -> list[str]:
    """A column of estimates, all to the same decimals."""
    errors = list(errors)
    decimals = decimals_for(errors)
    return [with_error(*row, decimals) for row in zip(values, errors, reliable, strict=True)]


def from_log(log_value: float) -> str:
    """A positive number from its natural log, even if no float could hold it."""
    if not math.isfinite(log_value):
        return fixed(math.exp(log_value), 0)
    power = log_value / math.log(10)
    if -3 <= power < 4:
        return f"{float(f'{10**power:.3g}'):,g}"
    exponent = math.floor(power)
    mantissa = round(10 ** (power - exponent), 1)
    if mantissa == 10:
        mantissa, exponent = 1.0, exponent + 1
    return f"{mantissa:.1f} × 10^{exponent}"


def probability(value: float) -> str:
    """Three decimals, which never claim certainty."""
    return "< 0.001" if value < 0.001 else "> 0.999" if value > 0.999 else fixed(value, 3)


def strength(log_bayes_factor: float) -> str:
    size = math.exp(min(abs(log_bayes_factor), 10))
    return next(word for lowest, word in STRENGTHS if size >= lowest)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object]) -> str:
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} and {last}" if others else last
