"""NewtonTreeClassifier beside XGBoost's multi-output trees, on the stage of liver cirrhosis."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from xgboost import XGBClassifier

from gpuboost import NewtonTreeClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with the stage in `target`")
    X = pd.read_parquet(parser.parse_args().table)
    y = np.unique_inverse(X.pop("target").to_numpy())[1]
    ours = NewtonTreeClassifier(n_jobs=1)
    peer = XGBClassifier(
        multi_strategy="multi_output_tree",
        n_estimators=ours.num_iterations,
        learning_rate=ours.learning_rate,
        max_depth=ours.max_depth,
        reg_alpha=ours.l1,
        reg_lambda=ours.l2,
        n_jobs=1,
    )
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=5, random_state=0)
    for model, table in (ours, X), (peer, pd.get_dummies(X, dtype=float)):
        scores = cross_validate(model, table, y, cv=folds, scoring=["roc_auc_ovr", "neg_log_loss"])
        auc, loss = scores["test_roc_auc_ovr"].mean(), -scores["test_neg_log_loss"].mean()
        print(f"{type(model).__name__:22} one-vs-rest AUC {auc:.3f}   log loss {loss:.3f}")


if __name__ == "__main__":
    main()
