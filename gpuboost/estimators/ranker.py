"""GPUBoost for ranking."""

from typing import Any

import numpy as np

from gpuboost.data.reading.columns import factorise
from gpuboost.data.targets import beside_target, read_groups
from gpuboost.estimators import parameters
from gpuboost.estimators.base import document
from gpuboost.estimators.families import FAMILIES
from gpuboost.estimators.gpuboost import PARAMETERS, OrderingGPUBoost
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.saving import savable
from gpuboost.inference.metrics import mean_ndcg
from gpuboost.objectives.ranking import LambdaRank

SUMMARY = """Bagged LambdaMART with nothing to tune: `fit(X, y, groups=query)`.

    y is each row's relevance, from zero up. Rows may come in any order, and whole queries are held
    out. The pool has no "network" or "gaussian_process", which learn from single rows."""


@savable
@estimator
class GPUBoostRanker(OrderingGPUBoost):
    __doc__ = document(SUMMARY, PARAMETERS)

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

    def _family_names(self) -> list[str]:
        return [name for name in FAMILIES if not FAMILIES[name][0].is_blended]

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"objective": LambdaRank}
