"""What every estimator that holds a fitted model shares: its device, prediction and saving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.backend import Backend
from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.table import is_on_gpu, read_table
from gpuboost.device import DEVICE_PATTERN, choose_backend
from gpuboost.estimators import parameters
from gpuboost.inference.scores import prediction_bytes, raw_scores
from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.places import Place
from gpuboost.model.schema import Schema

Estimator = TypeVar("Estimator")

# Turns raw scores into what a method returns, on their device.
Finish: TypeAlias = Callable[[Namespace, Array], Array]


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[Estimator]) -> type[Estimator]:
    """Makes the annotated attributes keyword parameters. Of two bases, the first's defaults win."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def unchanged(xp: Namespace, scores: Array) -> Array:
    return scores


def by_row(scores: Array) -> Array:
    """Scores of shape (K, rows) as users get them: (rows,) or (rows, K)."""
    return scores[0] if len(scores) == 1 else scores.T


@estimator
class Predictor(BaseEstimator):  # type: ignore[misc]
    device: str = "cpu"
    n_jobs: int | None = None

    if TYPE_CHECKING:  # set by fit, and no parameter
        _model: Ensemble = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def save(self, path: Place) -> None:
        """Write the fitted model to a file, which `gpuboost.load` reads in any later release.

        `path` may begin with `~`, or be a file that is open in binary mode, which stays open. If
        saving to a path fails, a file that was there is left whole. A model that holds your own
        Python objects, such as a loss or a regressor, raises TypeError and must be pickled instead.
        """
        check_is_fitted(self)
        _saving().save(self, path)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if name := _saving().name_of(type(self)):
            return _saving().blank, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> Any:
        if self.__sklearn_is_fitted__():
            return _saving().pickled_state(self)
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_fitted = _saving().ARCHIVE in state
        super().__setstate__(_saving().unpickled_state(state) if is_fitted else state)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _read_device(self) -> str:
        if not isinstance(self.device, str) or not DEVICE_PATTERN.fullmatch(self.device):
            parameters.refuse("device", "'cpu', 'cuda', 'cuda:N' or 'auto'", self.device)
        return self.device

    def _read_jobs(self) -> int | None:
        return None if self.n_jobs is None else parameters.jobs("n_jobs", self.n_jobs)

    def _backend(self, *, warn: bool = False) -> Backend:
        return choose_backend(self._read_device(), self._read_jobs(), warn=warn)

    def _backend_on(self, device: str) -> Backend:
        return choose_backend(device, self._read_jobs(), warn=False)

    def _describe_input(self, schema: Schema, backend: Backend) -> None:
        self.device_ = backend.name
        self.n_features_in_ = len(schema.encodings)
        if schema.names and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _predict(self, X: Any, finish: Finish) -> Array:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes longer than a row does
            check_is_fitted(self)
        with self._backend() as backend:
            matrix = upload(X, self._model, type(self).__name__, backend)
            scores = raw_scores(backend, self._model, matrix)
            result = deliver(backend, self._model, scores, finish, X)
            del matrix, scores  # so that the backend can give its memory back
        return result


def _saving() -> Any:
    from gpuboost.estimators import saving  # which imports every subclass of Predictor

    return saving


def upload(X: Any, model: Ensemble, model_name: str, backend: Backend) -> Array:
    if backend.fused and model.schema.is_plain and _is_float_matrix(X):
        backend.require_memory(prediction_bytes(backend, model, X))
        X = backend.adopt(X)  # where it is far quicker to check
    matrix = encode(read_table(X, backend), model.schema, model_name)
    backend.require_memory(prediction_bytes(backend, model, matrix))
    return backend.to_device(matrix)


def _is_float_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float32, np.float64)


def deliver(backend: Backend, model: Ensemble, scores: Array, finish: Finish, X: Any) -> Array:
    xp = backend.xp
    if model.link == "log":
        with np.errstate(over="ignore"):
            scores = xp.exp(scores)
    if not backend.is_finite(scores):
        raise FloatingPointError("Some scores overflowed. X holds values far outside those of fit.")
    result = finish(xp, xp.sort(scores.T, axis=1) if model.link == "sorted" else by_row(scores))
    return hand_over(backend, result, X)


def hand_over(backend: Backend, result: Array, X: Any) -> Array:
    """A result stays on the GPU only if that is where X was."""
    if isinstance(result, np.ndarray) or is_on_gpu(X):
        return result
    return backend.to_host([result])[0]
