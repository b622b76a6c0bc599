"""A column of vectors as numeric columns: their main components, and a ridge fit of the target."""

import re

import numpy as np
import scipy.linalg

from gpuboost.data.encoding.categories import CrossFitted, TargetMeans
from gpuboost.data.encoding.kin import find_kin
from gpuboost.data.reading.columns import Column, Levels, Vectors, count_rows, vectors_from
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import VectorEncoding

# A vector that is no longer keeps its own entries.
MOST_COMPONENTS = 32
MOST_LENGTH = 8192

# Three numbers or more, since two may be the ends of an interval.
_NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d{1,2})?"
_SPELLED = re.compile(rf"\[\s*{_NUMBER}(?:[,\s]\s*{_NUMBER}){{2,}}\s*\]")


def spelled(column: Column) -> Column:
    """The vectors that a column of text holds, as a CSV file has them, or else the column."""
    if not isinstance(column, Levels) or column.declared:
        return column
    texts = [None if text in GAP_WORDS else text for text in column.texts]
    if not any(texts) or not all(text is None or _SPELLED.fullmatch(text) for text in texts):
        return column
    cells = [text and [*map(float, text[1:-1].replace(",", " ").split())] for text in texts]
    are_alike = len({len(own) for own in cells if own}) == 1
    return Vectors(vectors_from(cells).values[column.codes]) if are_alike else column


def as_vectors(column: Column, length: int, label: str) -> Vectors:
    """A column of nothing but gaps has whatever type its reader guessed."""
    if not len((column := spelled(column)).present):
        return Vectors(np.full((count_rows(column), length), np.nan))
    if not isinstance(column, Vectors) or column.values.shape[1] != length:
        found = (
            f"vectors of {column.values.shape[1]}"
            if isinstance(column, Vectors)
            else "other values"
        )
        raise ValueError(
            f"{label} held vectors of {length} numbers in fit, but also holds {found}. "
            "Put a dict that is one row into a list."
        )
    return column


def fit_vectors(
    column: Vectors, means: TargetMeans, label: str
) -> tuple[VectorEncoding, HostArray]:
    """The encoding, and the training rows' derived columns."""
    comm, present, length = means.labels.comm, column.present, column.values.shape[1]
    if length > MOST_LENGTH:
        raise ValueError(
            f"{label} holds vectors of {length:,} numbers. The limit is {MOST_LENGTH:,}."
        )
    n_rows = comm.sum(len(present))
    centre = comm.sum(present.sum(axis=0)) / n_rows
    centred = np.nan_to_num(column.values - centre)
    products = comm.sum(centred.T @ centred)
    components = np.eye(length)
    if length > MOST_COMPONENTS:
        _, axes = scipy.linalg.eigh(
            products, subset_by_index=(length - MOST_COMPONENTS, length - 1)
        )
        components = comm.gather(axes[:, ::-1])[0]
    scale = float(np.sqrt(products.trace() / n_rows)) or 1.0
    smoothed = vector_levels(centred / scale)
    encoding = VectorEncoding(centre, scale, np.hstack([components, means.coefficients(smoothed)]))
    derived = encode_vectors(column, encoding)
    derived[:, components.shape[1] :] = means.of_other_folds(smoothed)
    return encoding, derived


def vector_levels(features: HostArray) -> CrossFitted:
    """Short vectors are often alike by chance."""
    codes = np.arange(len(features))
    kin = find_kin(features, codes) if features.shape[1] > MOST_COMPONENTS else None
    return CrossFitted(codes, len(codes), features, kin=kin)


def vector_features(column: Vectors, encoding: VectorEncoding) -> HostArray:
    return np.asarray(np.nan_to_num((column.values - encoding.centre) / encoding.scale))


def encode_vectors(column: Vectors, encoding: VectorEncoding) -> HostArray:
    """The first derived column shows a gap. The others are zero there, as for the mean vector."""
    # Not by BLAS, in which a row's sums round by its place in the batch.
    derived = np.einsum("ij,jk->ik", vector_features(column, encoding), encoding.projection)
    derived[np.isnan(column.values[:, 0]), 0] = np.nan
    return np.asarray(derived)
