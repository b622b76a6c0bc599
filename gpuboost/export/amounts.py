"""The first number in a string, for a level such as `21C` that fit did not see.

ONNX cannot cut a string at a pattern, and can only tell whether one matches. So each bit of each
digit has a pattern of its own, and the number is a weighted sum of the answers.
"""

import numpy as np

from gpuboost.export.graph import Graph, Value

MOST_CHARACTERS = 19
DIGITS_WITH_BIT = {1: "[13579]", 2: "[2367]", 4: "[4-7]", 8: "[89]"}

# What may follow a number, which is digits with single marks between them.
END = r"(?:[^\d.,].*|[.,](?:\D.*)?)?"
# The digits before a decimal point or a decimal comma, as `read_numeral` lets them be grouped.
BEFORE_POINT = r"\D*(?:\d+|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3})+)"
BEFORE_COMMA = r"\D*(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)"
TOO_LONG = rf"(?:\D*\d[\d.,]| *-\d)[\d.,]{{{MOST_CHARACTERS - 2},}}\d.*"
NAME = rf"\D*\pL\D*\d+{END}"  # Store 12


def amounts(graph: Graph, strings: Value, *, digits_only: bool) -> Value:
    """A column of doubles, with NaN for a string that holds no amount."""
    op = graph.op

    def matches(pattern: str) -> Value:
        return op("RegexFullMatch", strings, pattern=f"(?s){pattern}")

    def total(weights: dict[str, float]) -> Value:
        answers = graph.cast(graph.join([*map(matches, weights)]), np.float64)
        return op("MatMul", answers, np.array([*weights.values()])[:, None])

    lead, places = r"\D*(?:\d[.,]?)*", range(MOST_CHARACTERS)
    digits = total(
        {
            rf"{lead}{digit}(?:[.,]?\d){{{place}}}{END}": bit * 10.0**place
            for place in places
            for bit, digit in DIGITS_WITH_BIT.items()
        }
    )
    if digits_only:  # as format 1 had it
        return op("Where", matches(rf" *\d{{1,{MOST_CHARACTERS}}} *"), digits, np.nan)

    divisor = total({rf"{lead}\d[.,]\d{{{place}}}{END}": 10.0**place for place in places[1:]})
    fraction, value = op("Div", digits, divisor), graph.op("Identity", np.nan)
    for pattern, reading in [  # a later reading overrules an earlier one
        (BEFORE_COMMA + END, digits),
        (rf"{BEFORE_COMMA},\d+{END}", fraction),
        (BEFORE_POINT + END, digits),
        (rf"{BEFORE_POINT}\.\d+{END}", fraction),
        (f"{TOO_LONG}|{NAME}", np.nan),
    ]:
        value = op("Where", matches(pattern), reading, value)
    return op("Where", matches(r" *-\d.*"), op("Neg", value), value)
