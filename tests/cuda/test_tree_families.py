"""DeepGBoost and the full-Hessian trees through the CUDA backend."""

import pytest
from sklearn.base import clone

from gpuboost import DeepGBoostClassifier, DeepGBoostRegressor, NewtonTreeClassifier
from tests.cuda.tables import table

LAYERS = {"n_trees": 3, "n_layers": 2, "linear_projection": True}
FITS = {
    "unlimited layers": (0, DeepGBoostRegressor(**LAYERS)),
    "layers for classes": (3, DeepGBoostClassifier(**LAYERS, max_depth=3, hessian_reg=0.1)),
    "two classes": (2, NewtonTreeClassifier(num_iterations=3, learning_rate=0.5)),
    "full Hessian": (3, NewtonTreeClassifier(num_iterations=3, learning_rate=0.5, l2=[1, 2, 3])),
    "diagonal search": (6, NewtonTreeClassifier(num_iterations=3, learning_rate=0.5)),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_matches_the_cpu(gpu, name):
    n_classes, model = FITS[name]
    X, y = table(120, n_classes=n_classes)
    cpu, cuda = (
        clone(model).set_params(device=device, random_state=0).fit(X, y, 1 + y % 2, eval_set=(X, y))
        for device in ("cpu", "cuda")
    )
    assert gpu.launches["build_histograms"] > 0
    for loss in "training_loss", "validation_loss":
        assert cuda.history_[loss] == pytest.approx(cpu.history_[loss], rel=0.01)
    assert cuda.evaluate(X, y) == pytest.approx(cpu.evaluate(X, y), rel=0.01)
