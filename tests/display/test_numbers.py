import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from occam_pymc.display import numbers


@pytest.mark.parametrize(
    ("log10", "text"),
    [
        (400, "1.0 × 10^400"),
        (-400, "1.0 × 10^-400"),
        (math.log10(9.97e20), "1.0 × 10^21"),
        (math.log10(1234), "1,230"),
        (0, "1"),
        (math.inf, "inf"),
        (-math.inf, "0"),
    ],
)
def test_bayes_factors_print_at_any_size(log10, text):
    assert numbers.from_log(log10 * math.log(10)) == text


@given(st.floats(-1e5, 1e5))
def test_a_printed_bayes_factor_is_right_to_two_digits(log_value):
    printed = Decimal(numbers.from_log(log_value).replace(" × 10^", "e").replace(",", ""))
    assert abs(printed / Decimal(log_value).exp() - 1) <= Decimal("0.05")


@given(st.floats(-1e6, 1e6), st.floats(1e-12, 1e3))
def test_rounding_stays_within_the_printed_error_which_is_never_zero(value, se):
    shown, error = map(float, numbers.with_error(value, se).split(" ± "))
    assert abs(shown - value) < error


def test_probabilities_never_claim_certainty():
    assert [numbers.probability(p) for p in (0, 0.25, 1)] == ["< 0.001", "0.250", "> 0.999"]


def test_strength_follows_the_bands_of_lee_and_wagenmakers():
    words = [numbers.strength(math.log(factor)) for factor in (2.9, 3.1, 11, 31, 101, 1e300)]
    assert words == ["weak", "moderate", "strong", "very strong", "extreme", "extreme"]
