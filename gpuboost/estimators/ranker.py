"""GPUBoost for ranking."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import Tags

from gpuboost.data.reading.columns import factorise
from gpuboost.data.targets import beside_target, read_groups
from gpuboost.estimators import parameters
from gpuboost.estimators.base import document
from gpuboost.estimators.families import FAMILIES
from gpuboost.estimators.gpuboost import PARAMETERS, GPUBoost
from gpuboost.estimators.predictor import estimator, unchanged
from gpuboost.estimators.saving import savable
from gpuboost.inference.metrics import mean_ndcg
from gpuboost.model.arrays import Array
from gpuboost.objectives.ranking import LambdaRank

SUMMARY = """Bagged LambdaMART with nothing to tune: `fit(X, y, groups=query)`.

    y is each row's relevance, from zero up. Rows may come in any order, and whole queries are held
    out. The pool has no "network" or "additive", which learn from single rows."""


@savable
@estimator
class GPUBoostRanker(GPUBoost):
    __doc__ = document(SUMMARY, PARAMETERS)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """A score for each row. Within a query, higher ranks first."""
        return self._predict(X, unchanged, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, unchanged, offset)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        k: int = 10,
        offset: Any = None,
    ) -> float:
        """The mean NDCG at `k` of the queries that have a relevant row, with y as the gain."""
        if groups is None:
            raise ValueError("A ranker's score needs groups: a label of its query for each row.")
        scores, y, weights = beside_target(self.predict(X, offset=offset), y, sample_weight)
        queries = factorise(np.asarray(read_groups(groups, len(y)))).codes
        weights = np.ones(len(y)) if weights is None else weights
        y, scores, queries, weights = [own[weights > 0] for own in (y, scores, queries, weights)]
        return mean_ndcg(y, scores, queries, weights, parameters.integer("k", k, 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _family_names(self) -> list[str]:
        return [name for name in FAMILIES if not FAMILIES[name][0].is_blended]

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"objective": LambdaRank}
