"""Strings as the columns of `gpuboost.data.encoding.categories`."""

import warnings
from dataclasses import replace

import numpy as np

from gpuboost.data.encoding.categories import encode_levels, level_codes
from gpuboost.data.encoding.matrix import read_levels
from gpuboost.data.encoding.spellings import FALSE_WORDS, TRUE_WORDS, KnownLevels
from gpuboost.data.reading.columns import Levels
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.export.amounts import amounts
from gpuboost.export.graph import Graph, Ints, Value
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import MOST_INDICATORS, CategoryEncoding

UNSEEN = "\0unseen"


def level_columns(encoding: KnownLevels, graph: Graph, strings: Value) -> Value:
    op, (places, table) = graph.op, _lookup(encoding)
    # This strips spaces. It gives no token at all if every string is blank, and their sum is then
    # 0, which is the gap's row.
    tokens, _ = graph.ops("StringSplit", 2, strings, maxsplit=0)
    keys, values, unseen = [*places], Ints(np.array([*places.values()])), len(table) - 1
    found = op(
        "LabelEncoder", tokens, keys_strings=keys, values_int64s=values, default_int64=unseen
    )
    rows = op("ReduceSum", found, [1, 2], keepdims=0)
    columns = op("Gather", table, rows)
    if not (isinstance(encoding, CategoryEncoding) and _has_amounts(encoding)):
        return columns
    is_unseen = op("Equal", op("Unsqueeze", rows, [1]), unseen)

    def with_amounts() -> Value:
        is_amount = np.arange(encoding.width) == encoding.table.shape[1] - 1
        own = amounts(graph, strings, digits_only=not encoding.is_coded)
        return op("Where", op("And", is_unseen, is_amount), own, columns)

    return graph.amend(columns, is_unseen, with_amounts)


def read_strings(encoding: KnownLevels, table: Table, index: int, derived: HostArray) -> HostArray:
    """Each level that fit knew is spelled as it was then."""
    column = read_levels(table, index)
    with warnings.catch_warnings(action="ignore"):  # encoding the table has given them
        codes = level_codes(column, encoding, table.label(index))
    keys = {code: key for key, code in encoding.levels.items()}
    pairs = zip(codes.tolist(), column.codes.tolist(), strict=True)
    return np.array([keys.get(code, column.texts[own]) or "" for code, own in pairs], object)


def _lookup(encoding: KnownLevels) -> tuple[dict[str, int], HostArray]:
    """Each string's row in a table of derived columns. The first is a gap's, the last for unseen.

    The rows come from `predict`'s own encoder, which thus decides what each word stands for.
    """
    aliases = encoding.aliases if isinstance(encoding, CategoryEncoding) else ()
    words = [None, *encoding.levels, *aliases, *sorted(GAP_WORDS), *TRUE_WORDS, *FALSE_WORDS]
    words = [*dict.fromkeys(words), UNSEEN]
    with warnings.catch_warnings(action="ignore"):  # they speak of a user's rows
        column = Levels(np.arange(len(words)), words)
        table = encode_levels(column, replace(encoding, from_text=True), "")
    places = {word or "": place for place, word in enumerate(words[:-1])}
    if not encoding.from_text:  # a gap turns a column of integer codes into floats
        whole = [word for word in places if word.removeprefix("-").isdecimal()]
        places = {f"{word}.0": places[word] for word in whole} | places
    return places, table.astype(np.float64)


def _has_amounts(encoding: CategoryEncoding) -> bool:
    return encoding.n_tabled > MOST_INDICATORS and bool(np.isnan(encoding.table[-1, -1]))
