"""Numbers and users' names as short text on one line, for summaries and plots."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias
from unicodedata import east_asian_width

import numpy as np

NAME_WIDTH = 36

CanShow: TypeAlias = Callable[[str], bool]


def number(value: float, sign: str = "") -> str:
    """Four digits, or all before the point. With the `sign` "+", positive numbers get it."""
    return format(value + 0.0, sign + (",.0f" if 1e3 <= abs(value) < 1e9 else ".4g"))


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def shorten(value: Any, width: int = NAME_WIDTH, can_show: CanShow = str.isprintable) -> str:
    """The value with escapes for what cannot be shown, and without its middle if it is too wide."""
    text = str(value)
    if not text.strip():
        text = repr(text)
    text = text if len(text) <= 2 * width else text[:width] + text[-width:]
    pieces = [c if can_show(c) else c.encode("unicode_escape").decode() for c in text]
    widths = [len(piece) + (east_asian_width(piece[0]) in "WF") for piece in pieces]
    if sum(widths) > width:
        head = sum(total <= width // 2 for total in accumulate(widths))
        tail = sum(total < width - width // 2 for total in accumulate(reversed(widths)))
        pieces[head : len(pieces) - tail] = "…"
    return "".join(pieces)


def column_labels(
    names: Sequence[Any] | None, columns: Iterable[int], can_show: CanShow = str.isprintable
) -> list[str]:
    """Short names for these columns. Those that come out alike get their positions."""
    labels = {i: shorten(names[i] if names else f"x{i}", can_show=can_show) for i in columns}
    uses = Counter(labels.values())
    return [label if uses[label] == 1 else f"{label} [{i}]" for i, label in labels.items()]


def largest(values: Any, n: int) -> list[int]:
    """The positions of the `n` values furthest from zero, in that order."""
    return [*map(int, np.argsort(-np.abs(values), kind="stable")[:n])]
