"""Free text in the graph. Every piece is a run of characters, once white space is one of them."""

import sys

import numpy as np

from gpuboost.data.encoding.free_text import folded, plain_texts
from gpuboost.data.encoding.matrix import read_levels
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.export.graph import Graph, Ints, Value
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import TextEncoding

SURROGATES = range(0xD800, 0xE000)  # which UTF-8 cannot hold


def text_columns(encoding: TextEncoding, graph: Graph, texts: Value) -> Value:
    op, weights, space = graph.op, encoding.weights, np.array(" ", object)
    stripped, _ = graph.ops("StringSplit", 2, texts, maxsplit=0)
    gap_words = {"keys_strings": sorted(GAP_WORDS), "values_int64s": [1] * len(GAP_WORDS)}
    n_gaps = op("LabelEncoder", stripped, **gap_words, default_int64=0)
    is_word = op("Equal", op("ReduceSum", n_gaps, [2], keepdims=0), 0)
    marked = op("Reshape", op("StringConcat", op("StringConcat", space, texts), space), [-1])
    characters = op("Tokenizer", marked, separators=[""], mark=0, mincharnum=1, pad_value=" ")
    has_piece = graph.cast(
        op("Greater", _count_pieces(encoding, graph, characters), np.float32(0)), float
    )
    sums = op(
        "MatMul", has_piece, weights[:, None] * np.column_stack([weights, encoding.coefficients])
    )
    sums = op("Mul", sums, graph.cast(is_word, float))
    size = op("Sqrt", graph.take(sums, [0]))
    is_gap, means = op("Equal", size, 0.0), graph.take(sums, range(1, encoding.width))
    return graph.join(
        [op("Where", is_gap, np.nan, size), op("Div", means, op("Where", is_gap, 1.0, size))]
    )


def read_texts(table: Table, index: int, derived: HostArray) -> HostArray:
    if np.isnan(derived[:, 0]).all():  # and so of any type
        return np.full(len(derived), "", object)
    column = read_levels(table, index)
    return np.array(plain_texts(column), object)[column.codes]


def _count_pieces(encoding: TextEncoding, graph: Graph, characters: Value) -> Value:
    """Characters become numbers first, which also folds their case with no locale."""
    pieces = sorted(encoding.pieces, key=len)
    alphabet, every = (
        {*"".join(pieces), " "},
        (chr(i) for i in range(sys.maxunicode) if i not in SURROGATES),
    )
    forms = {
        own: " " if own.isspace() else folded(own)
        for own in every
        if own in alphabet or own.isspace() or own.lower() != own
    }
    numbers = {own: ord(form) for own, form in forms.items() if form in alphabet}
    codes = graph.op(
        "LabelEncoder",
        characters,
        keys_strings=[*numbers],
        values_int64s=[*numbers.values()],
        default_int64=-1,
    )
    lengths = np.array([*map(len, pieces)])
    sizes = np.bincount(lengths, lengths)  # of the pieces of each length, together
    return graph.op(
        "TfIdfVectorizer",
        codes,
        mode="TF",
        min_gram_length=1,
        max_gram_length=len(pieces[-1]),
        max_skip_count=0,
        ngram_counts=Ints(sizes.cumsum()[:-1]),
        ngram_indexes=Ints(np.array([encoding.pieces[piece] for piece in pieces])),
        pool_int64s=Ints(np.array([*map(ord, "".join(pieces))])),
    )
