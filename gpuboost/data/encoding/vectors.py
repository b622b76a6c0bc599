"""A column of vectors as numeric columns: their main components, and a ridge fit of the target."""

import numpy as np
import scipy.linalg

from gpuboost.data.encoding.categories import CrossFitted, TargetMeans
from gpuboost.data.reading.columns import Column, Vectors, count_rows
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import VectorEncoding

# A vector that is no longer keeps its own entries.
MOST_COMPONENTS = 32
MOST_LENGTH = 8192


def as_vectors(column: Column, length: int, label: str) -> Vectors:
    """A column of nothing but gaps has whatever type its reader guessed."""
    if not len(column.present):
        return Vectors(np.full((count_rows(column), length), np.nan))
    if not isinstance(column, Vectors) or column.values.shape[1] != length:
        found = (
            f"vectors of {column.values.shape[1]}"
            if isinstance(column, Vectors)
            else "other values"
        )
        raise ValueError(
            f"{label} held vectors of {length} numbers in fit, but also holds {found}."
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
    smoothed = CrossFitted(np.arange(len(centred)), len(centred), centred / scale)
    encoding = VectorEncoding(centre, scale, np.hstack([components, means.coefficients(smoothed)]))
    derived = encode_vectors(column, encoding)
    derived[:, components.shape[1] :] = means.of_other_folds(smoothed)
    return encoding, derived


def vector_features(column: Vectors, encoding: VectorEncoding) -> HostArray:
    return np.asarray(np.nan_to_num((column.values - encoding.centre) / encoding.scale))


def encode_vectors(column: Vectors, encoding: VectorEncoding) -> HostArray:
    """The first derived column shows a gap. The others are zero there, as for the mean vector."""
    # Not by BLAS, in which a row's sums round by its place in the batch.
    derived = np.einsum("ij,jk->ik", vector_features(column, encoding), encoding.projection)
    derived[np.isnan(column.values[:, 0]), 0] = np.nan
    return np.asarray(derived)
