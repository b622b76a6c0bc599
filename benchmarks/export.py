"""One row through onnxruntime: gpuboost's export against LightGBM's, for the same trees.

LightGBM grows the trees. onnxmltools exports them, and so does `to_onnx` from a copy. Times are
CPU time on one thread, the least of many turns, with the feed made beforehand.

    python benchmarks/export.py
"""

import io
import time
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
from onnxmltools.convert.common.data_types import FloatTensorType

import gpuboost
from gpuboost.export import onnx_feed
from gpuboost.model.terms import TREE_NODE, Trees

N_ROWS, N_COLUMNS, N_TURNS, N_CALLS = 10_000, 20, 7, 2000
FORESTS = (100, 31), (500, 31), (1000, 63)  # trees, and the leaves of each


def copied(root: dict[str, Any]) -> Trees:
    """One of LightGBM's trees."""
    found, nodes, values = [root], [], []
    for place, node in enumerate(found):
        values.append([node.get("leaf_value", 0.0)])
        if "leaf_value" in node:
            nodes.append((np.inf, 0, 0, 0, place, 0, False))
        else:
            # Its dump writes 1e300 for infinity, at a split of the gaps from all else.
            threshold = np.inf if node["threshold"] >= 1e300 else node["threshold"]
            column, gaps_go_right = node["split_feature"], not node["default_left"]
            nodes.append((threshold, 0, 0, column, len(found), gaps_go_right, False))
            found += node["left_child"], node["right_child"]
    zero = np.zeros(1, np.uint32)
    return Trees.flat(np.array(nodes, TREE_NODE), np.array(values), zero, zero)


def with_trees(peer: Any, X: Any, y: np.ndarray) -> Any:
    is_classifier = isinstance(peer, lightgbm.LGBMClassifier)
    kind = gpuboost.SnapBoostClassifier if is_classifier else gpuboost.SnapBoostRegressor
    model = kind(num_iterations=1, random_state=0).fit(X, y)
    terms = tuple(
        copied(each["tree_structure"]) for each in peer.booster_.dump_model()["tree_info"]
    )
    own = replace(model.get_model(), base_score=np.zeros(1), terms=terms, steps=(1.0,) * len(terms))
    model.set_fitted(own, model.get_record())
    return model


def session_of(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options)


def microseconds(runners: list[tuple[Any, dict[str, np.ndarray]]]) -> np.ndarray:
    """For each session and its feed. Every call gets another row."""
    seconds = np.empty((N_TURNS, len(runners)))
    for turn, place in np.ndindex(seconds.shape):
        session, feed = runners[place]
        rows = [{name: x[i : i + 1] for name, x in feed.items()} for i in range(N_CALLS)]
        start = time.process_time()
        for row in rows:
            session.run(None, row)
        seconds[turn, place] = time.process_time() - start
    return 1e6 * seconds.min(axis=0) / N_CALLS


def race(peer: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    types = [("X", FloatTensorType([None, N_COLUMNS]))]
    theirs = onnxmltools.convert_lightgbm(peer.fit(X, y), initial_types=types, zipmap=False)
    runners = [(session_of(theirs.SerializeToString()), {"X": X.astype(np.float32)})]
    expected = getattr(peer, "predict_proba", peer.predict)(X)
    for table in X, pd.DataFrame(X).add_prefix("x"):
        model = with_trees(peer, table, y)
        model.to_onnx(file := io.BytesIO())
        session, feed = session_of(file.getvalue()), onnx_feed(model, table)
        np.testing.assert_allclose(session.run(None, feed)[-1], expected, atol=1e-9)
        runners.append((session, feed))
    return microseconds(runners)


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N_ROWS, N_COLUMNS))
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1] + rng.standard_normal(N_ROWS)
    X[rng.random(X.shape) < 0.05] = np.nan
    print("| Job | Trees × leaves | LightGBM's, µs | One matrix | An input for each column |")
    print("|---|---|---|---|---|")
    jobs = (
        ("Regression", lightgbm.LGBMRegressor, y),
        ("Two classes", lightgbm.LGBMClassifier, y > 0),
    )
    for job, kind, target in jobs:
        for n_trees, n_leaves in FORESTS:
            peer = kind(
                n_estimators=n_trees, num_leaves=n_leaves, learning_rate=0.03, n_jobs=1, verbose=-1
            )
            theirs, *ours = race(peer, X, target.astype(int if job == "Two classes" else float))
            cells = " | ".join(f"{own:.1f} ({own / theirs:.2f}×)" for own in ours)
            print(f"| {job} | {n_trees} × {n_leaves} | {theirs:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
