"""Transformers for scikit-learn pipelines. They run on the host, and no booster needs them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuboost.data.reading.columns import is_missing
from gpuboost.estimators import parameters
from gpuboost.estimators.parameters import MAX_COMPONENTS
from gpuboost.learners.linear.fourier import draw_waves
from gpuboost.model.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.compose import ColumnTransformer


@dataclass(eq=False, repr=False)
class LaplacianSampler(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Random Fourier features, whose dot products approximate exp(-γ‖x - x'‖₁).

    Parameters
    ----------
    gamma : float or "scale", default=1.0
        The kernel's inverse width. "scale" is 1 / (columns × the variance of all values).
    n_components : int, default=100
        The number of features.
    random_state : int, RandomState or Generator, optional
        Fixes the features.

    Attributes
    ----------
    random_weights_ : array of shape (columns, n_components)
    random_offset_ : array of shape (n_components,)
    """

    gamma: float | str = 1.0
    n_components: int = 100
    random_state: parameters.Seed = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the features. Columns are not scaled."""
        gamma = parameters.gamma("gamma", self.gamma)
        width = parameters.integer("n_components", self.n_components, 1, MAX_COMPONENTS)
        rng = np.random.default_rng(parameters.seed(self.random_state))
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        if isinstance(gamma, str):
            variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
            gamma = 1 / float(X.shape[1] * variance) if variance > 0 else 1.0
        frequencies, self.random_offset_ = draw_waves("laplacian", gamma, (width, X.shape[1]), rng)
        self.random_weights_, self._n_features_out = frequencies.T, width
        return self

    def transform(self, X: Any) -> HostArray:
        """The features of each row, as (rows, n_components)."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        waves: HostArray = np.cos(X @ self.random_weights_ + self.random_offset_)
        waves *= np.sqrt(2 / self._n_features_out)
        return waves

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def make_tabular_preprocessor(
    categorical_features: Any = (),
    *,
    scale_numeric: bool = False,
    add_missing_indicators: bool = True,
) -> "ColumnTransformer":
    """An unfitted transformer from a table with categories and gaps to dense numbers.

    Its output has an indicator for each category, then the other columns, then an indicator for
    each of those that had gaps in fit. A gap becomes the commonest category or the median.

    Parameters
    ----------
    categorical_features : None, name, index, or a sequence of names or of indices
        The columns that hold categories. One not seen in fit gives all zeros.
    scale_numeric : bool, default=False
        Standardise the other columns and their indicators.
    add_missing_indicators : bool, default=True
    """
    # Here, so that importing gpuboost does not pay for them.
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

    categorical = [
        ("gaps", FunctionTransformer(_as_objects, feature_names_out="one-to-one")),
        ("imputer", SimpleImputer(strategy="most_frequent")),
        ("encoder", OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
    ]
    add_indicator = parameters.flag("add_missing_indicators", add_missing_indicators)
    numeric = [
        ("gaps", FunctionTransformer(_as_numbers, feature_names_out="one-to-one")),
        ("imputer", SimpleImputer(strategy="median", add_indicator=add_indicator)),
    ]
    if parameters.flag("scale_numeric", scale_numeric):
        numeric.append(("scaler", StandardScaler()))
    return ColumnTransformer(
        [("categorical", Pipeline(categorical), _selected_columns(categorical_features))],
        remainder=Pipeline(numeric),
        sparse_threshold=0,
    )


def _selected_columns(selector: Any) -> list[Any]:
    if selector is None:
        return []
    if isinstance(selector, str) or parameters.is_integer(selector):
        return [selector]
    if isinstance(selector, bytes) or not np.iterable(selector):
        wanted = "None, a column's name or index, or a sequence of those"
        parameters.refuse("categorical_features", wanted, selector)
    return list(selector)


def _dense(X: Any) -> HostArray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def _as_objects(X: Any) -> HostArray:
    """With NaN for every kind of gap. The imputer would take None for a value."""
    objects = _dense(X).astype(object)
    objects[np.vectorize(is_missing, otypes=[bool])(objects)] = np.nan
    return objects


def _as_numbers(X: Any) -> HostArray:
    values = _dense(X)
    if values.dtype.kind in "iuf":
        return values
    numbers, names = np.empty(values.shape), getattr(X, "columns", None)
    for i, column in enumerate(_as_objects(values).T):
        try:
            numbers[:, i] = column
        except (TypeError, ValueError) as error:
            which = "A column" if names is None else f"Column {names[i]!r}"
            raise ValueError(
                f"{which} does not hold numbers ({error}). Add it to categorical_features, or "
                "convert it. The boosters read text and dates without a preprocessor."
            ) from error
    return numbers
