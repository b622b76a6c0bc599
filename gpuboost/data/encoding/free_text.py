"""Free text as numeric columns: its size, and a ridge fit of the target to its TF-IDF.

A text's *pieces* are its words, and the runs of up to four characters in each. So a language needs
no spaces, and a word that was never seen, or is misspelt, is still known in part.
"""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse

from gpuboost.backend.communicator import Communicator
from gpuboost.data.encoding.categories import CrossFitted, TargetMeans, may_be_amounts
from gpuboost.data.encoding.kin import find_kin
from gpuboost.data.reading.columns import Levels
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.data.sketch import merge_counts
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.schema import TextEncoding

LONGEST_RUN, LONGEST_WORD = 4, 24
MOST_PIECES, MOST_COEFFICIENTS = 2**16, 2**22

# Text is free if this share of its rows, and so many, have values that are too rare for a mean.
# They must also outnumber the rows of the common values, but for a few stock answers.
RARE_ROWS, RARE_SHARE, FEWEST_RARE, STOCK_ANSWERS = 5, 0.2, 30, 12
SAMPLED_TEXTS = 500

# Two words, or three letters of a script that has no spaces, from Thai on. No identifier has those.
_PHRASE = re.compile(
    r"[^\W\d_]{2}\S*\s.*[^\W\d_]{2}|[\u0e00-\u109f\u1780-\u17ff\u3040-\ud7af]{3}", re.DOTALL
)
# The two letters whose lower case is not always one and the same letter.
_IRREGULAR = str.maketrans("Σİ", "σi")


def is_free_text(column: Levels, comm: Communicator) -> bool:
    if column.declared:
        return False
    texts, sizes = (
        plain_texts(column),
        np.bincount(column.codes, minlength=len(column.levels)).tolist(),
    )
    counts: Counter[str] = Counter()
    for text, size in zip(texts, sizes, strict=True):
        counts[text] += size
    del counts[""]
    n_rows = comm.sum(counts.total())
    common = {text: n for text, n in merge_counts(comm, counts).items() if n >= RARE_ROWS}
    n_repeated = sum(sorted(common.values())[:-STOCK_ANSWERS])
    if n_rows - sum(common.values()) < max(FEWEST_RARE, RARE_SHARE * n_rows, n_repeated):
        return False
    rare = [text for text in counts if text not in common]
    sample = comm.sum(rare[:: 1 + len(rare) // SAMPLED_TEXTS])
    n_phrases = sum(bool(_PHRASE.search(text[:200])) for text in sample)
    return n_phrases >= len(sample) / 3 and not may_be_amounts(sample)


def fit_text(column: Levels, means: TargetMeans) -> tuple[TextEncoding, HostArray]:
    """The encoding, and the training rows' derived columns."""
    comm, n_outputs = means.labels.comm, means.labels.n_outputs
    found, has_piece = _find_pieces(plain_texts(column), None)
    n_texts = np.bincount(has_piece.indices, minlength=len(found)).tolist()
    counts = merge_counts(comm, Counter(dict(zip(found, n_texts, strict=True))))
    pieces = sorted(+counts, key=lambda piece: (-counts[piece], piece))
    n_shared = max(1, sum(n > 1 for n in counts.values()))
    pieces = pieces[: min(n_shared, MOST_PIECES, MOST_COEFFICIENTS // n_outputs)]
    weights = 1 + np.log(comm.sum(len(column.levels)) / np.array([counts[p] for p in pieces]))
    # No two are equal, so that its size tells a text from others when copies are sought.
    weights *= 1 + np.random.default_rng(0).random(len(pieces)) / 1000
    places = {piece: place for place, piece in enumerate(pieces)}
    sizes, features = _tf_idf(
        has_piece @ _selection([places.get(p, -1) for p in found], len(pieces)), weights
    )
    smoothed = text_levels(column, features)
    encoding = TextEncoding(places, weights, means.coefficients(smoothed))
    derived = np.column_stack([sizes[column.codes], means.of_other_folds(smoothed)])
    return encoding, _with_gaps(derived)


def text_levels(column: Levels, features: Any) -> CrossFitted:
    kin = find_kin(features, column.codes)
    return CrossFitted(column.codes, len(kin), features, kin=kin)


def encode_text(column: Levels, encoding: TextEncoding) -> HostArray:
    sizes, features = text_features(column, encoding)
    derived = np.column_stack([sizes, features @ encoding.coefficients])
    return _with_gaps(derived[column.codes])


def text_features(column: Levels, encoding: TextEncoding) -> tuple[HostArray, Any]:
    """For each level, the length of its TF-IDF, and that divided by it."""
    return _tf_idf(_find_pieces(plain_texts(column), encoding)[1], encoding.weights)


def folded(text: str) -> str:
    return text.translate(_IRREGULAR).lower()


def plain_texts(column: Levels) -> list[str]:
    return [
        "" if text is None or text in GAP_WORDS else unicodedata.normalize("NFC", text)
        for text in column.texts
    ]


def _with_gaps(derived: HostArray) -> HostArray:
    """A text with no known piece is a gap, like an empty one."""
    derived[derived[:, 0] == 0, 0] = np.nan
    return derived


def _find_pieces(texts: list[str], known: TextEncoding | None) -> tuple[list[str], Any]:
    """The pieces unless they are `known`, and which each text has. A word is cut up only once."""
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    splitter = CountVectorizer(analyzer=lambda text: folded(text).split(), dtype=np.float32)
    has_word = splitter.fit_transform([*texts, "."])[:-1]  # since it refuses to find no word
    words = splitter.get_feature_names_out()
    if known:
        return [], has_word @ _cutter(known).transform(words)
    cutter = CountVectorizer(analyzer=_pieces_of, dtype=np.float32)
    has_piece = has_word @ cutter.fit_transform(words)
    return cutter.get_feature_names_out().tolist(), has_piece


@weak_cache
def _cutter(encoding: TextEncoding) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    vocabulary = encoding.pieces
    return CountVectorizer(analyzer=_pieces_of, vocabulary=vocabulary, dtype=np.float32).fit([""])


def _pieces_of(word: str) -> list[str]:
    """A space marks either end."""
    marked, lengths = f" {word} ", range(2, LONGEST_RUN + 1)
    runs = [marked[i : i + n] for n in lengths for i in range(len(marked) + 1 - n)]
    return [*word, *runs, marked] if len(word) <= LONGEST_WORD else [*word, *runs]


def _selection(places: list[int], width: int) -> Any:
    """A matrix that moves each column to its place, or for -1 drops it."""
    (rows,) = np.nonzero((columns := np.array(places)) >= 0)
    ones = np.ones(len(rows), np.float32)
    return scipy.sparse.csr_array((ones, (rows, columns[rows])), (len(places), width))


def _tf_idf(has_piece: Any, weights: HostArray) -> tuple[HostArray, Any]:
    """A piece counts once, however often a text has it."""
    features = scipy.sparse.csr_array(has_piece, dtype=np.float64)
    features.sort_indices()  # so that sums round alike in any batch
    features.data = weights[features.indices]
    sizes = np.sqrt(features.power(2).sum(axis=1))
    features.data /= sizes.repeat(np.diff(features.indptr))
    return sizes, features
