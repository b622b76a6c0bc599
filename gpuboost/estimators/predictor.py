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
from gpuboost.data.encoding.few_rows import as_derived, encode_few_rows, has_few_rows
from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.names import fill_absent_keys
from gpuboost.data.reading.table import is_on_gpu, read_table
from gpuboost.data.sparse import SparseMatrix, on_device
from gpuboost.device import choose_backend, choose_few_row_scorer
from gpuboost.estimators import saving
from gpuboost.inference.outputs import offset_scores, predictions
from gpuboost.inference.scores import by_row, raw_scores
from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.places import Place
from gpuboost.model.record import FitRecord

Estimator = TypeVar("Estimator")

# Turns raw scores into what a method returns, on their device.
Finish: TypeAlias = Callable[[Namespace, Array], Array]


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[Estimator]) -> type[Estimator]:
    """Makes the annotated attributes keyword parameters. Of two bases, the first's defaults win."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def unchanged(xp: Namespace, scores: Array) -> Array:
    return scores


@estimator
class Predictor(BaseEstimator):  # type: ignore[misc]
    device: str = "cpu"
    n_jobs: int | None = None

    if TYPE_CHECKING:  # set by fit, and no parameter
        _model: Ensemble = field(init=False)
        _record: FitRecord = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def get_model(self) -> Ensemble:
        """The fitted model as plain data. Its layout is internal, and may change."""
        check_is_fitted(self)
        return self._model

    def get_record(self) -> FitRecord:
        """What the fit left beside the model. Its layout is internal too."""
        check_is_fitted(self)
        return self._record

    def set_fitted(self, model: Ensemble, record: FitRecord) -> None:
        """Take the result of `gpuboost.engine.train`, from which all fitted attributes follow."""
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(_model=model, _record=record)
        self.__dict__.update(self._fitted_attributes())

    def save(self, path: Place) -> None:
        """Write the fitted model to a file, which `gpuboost.load` reads in any later release.

        `path` may begin with `~`, or be a file that is open in binary mode, which stays open. If
        saving to a path fails, a file that was there is left whole. A model that holds your own
        Python objects, such as a loss or a regressor, raises TypeError and must be pickled instead.
        """
        check_is_fitted(self)
        saving.save(self, path)

    def to_onnx(self, path: Place, *, times: Any = None) -> None:
        """Write the whole model as an ONNX graph, from raw columns to predictions.

        The graph has an input for each column. Its output is `prediction`, or for a classifier
        `label` and `probabilities`. With `times`, a survival model also gives `survival` at those.
        `path` is as in `save`. This needs the `onnx` extra. A model that holds your own regressor
        raises TypeError.
        """
        from gpuboost.export.model import write_onnx  # onnx is optional

        write_onnx(path, self.get_model(), self.get_record(), type(self).__name__, times)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if name := saving.name_of(type(self)):
            return saving.blank, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> Any:
        if self.__sklearn_is_fitted__():
            return saving.pickled_state(self)
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if saving.ARCHIVE in state:
            saving.unpickle(self, state)
        else:
            super().__setstate__(state)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _backend(self, *, warn: bool = False) -> Backend:
        return choose_backend(self.device, self.n_jobs, warn=warn)

    def _fitted_attributes(self) -> dict[str, Any]:
        schema = self._model.schema
        attributes = {"device_": self._record.device, "n_features_in_": len(schema.encodings)}
        if schema.names and all(isinstance(name, str) for name in schema.names):
            attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
        return attributes

    def _predict(self, X: Any, finish: Finish, offset: Any = None) -> Array:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes longer than a row does
            check_is_fitted(self)
        model = self._model
        if (scores := self._score_few_rows(X)) is not None:
            if offset is None and model.predicts_raw_scores:
                return finish(np, by_row(scores))
            self._add_offset(backend := self._backend(), scores, offset)
            return deliver(backend, model, scores, finish, X)
        with self._backend() as backend:
            matrix = upload(X, model, type(self).__name__, backend)
            scores = raw_scores(backend, model, matrix)
            self._add_offset(backend, scores, offset)
            result = deliver(backend, model, scores, finish, X)
            del matrix, scores  # so that the backend can give its memory back
        return result

    def _score_few_rows(self, X: Any) -> Array | None:
        """Raw scores by the short path, or None."""
        model = self._model
        if (matrix := as_derived(X, model)) is None and not has_few_rows(X):
            return None
        if (scorer := choose_few_row_scorer(self.device, self.n_jobs, model)) is None:
            return None
        matrix = encode_few_rows(X, model, type(self).__name__) if matrix is None else matrix
        return None if matrix is None else scorer(matrix)

    def _add_offset(self, backend: Backend, scores: Array, offset: Any) -> None:
        if (own := offset_scores(self._model, self._record, offset, scores.shape[1])) is not None:
            scores += backend.to_device(np.ascontiguousarray(own))


def upload(X: Any, model: Ensemble, model_name: str, backend: Backend) -> Array:
    if backend.xp is not np and model.schema.is_plain and _is_float_matrix(X):
        backend.require_memory(X.nbytes)
        X = backend.adopt(X)  # where it is far quicker to check
    if (matrix := encode_few_rows(X, model, model_name)) is None:
        table = fill_absent_keys(read_table(X, backend), model.schema)
        matrix = encode(table, model.schema, model_name)
    to_send = 0 if isinstance(matrix, (backend.xp.ndarray, SparseMatrix)) else matrix.nbytes
    backend.require_memory(to_send + 16 * len(matrix) * len(model.base_score))
    return on_device(backend, matrix)


def _is_float_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float32, np.float64)


def deliver(backend: Backend, model: Ensemble, scores: Array, finish: Finish, X: Any) -> Array:
    own = predictions(backend, model, scores)
    return hand_over(
        backend, finish(backend.xp, own.T if model.link == "sorted" else by_row(own)), X
    )


def hand_over(backend: Backend, result: Array, X: Any) -> Array:
    """A result stays on the GPU only if that is where X was."""
    if isinstance(result, np.ndarray) or is_on_gpu(X):
        return result
    return backend.to_host([result])[0]
