"""scikit-learn's permutation importance, for any table that gpuboost reads."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn import inspection
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch

from gpuboost.data.reading.table import as_array, read_table
from gpuboost.device import choose_backend
from gpuboost.model.arrays import HostArray


def permutation_importance(estimator: Any, X: Any, y: Any, scoring: Any, **options: Any) -> Bunch:
    source = read_table(X, choose_backend("cpu")).densified().source
    y = as_array(y)
    if not isinstance(source, nw.DataFrame):
        return inspection.permutation_importance(estimator, source, y, scoring=scoring, **options)

    # scikit-learn would turn some frames into arrays, so it shuffles row numbers in their place.
    scorer = check_scoring(estimator, scoring)

    def score(estimator: Any, rows: HostArray, y: Any, **weights: Any) -> Any:
        columns = [source[rows[:, j], [j]] for j in range(rows.shape[1])]
        shuffled = nw.concat(map(nw.maybe_reset_index, columns), how="horizontal")
        return scorer(estimator, shuffled.to_native(), y, **weights)

    rows = np.indices(source.shape)[0]
    return inspection.permutation_importance(estimator, rows, y, scoring=score, **options)
