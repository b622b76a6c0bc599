"""Running an export in onnxruntime, and holding it against the model."""

import io

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost.export import onnx_feed

QUICK = {"num_iterations": 6, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}


def exported(model, **options):
    model.to_onnx(file := io.BytesIO(), **options)
    return file.getvalue()


def session_of(content):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def run(session, feed):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def column(values, dtype=object):
    return np.array(values, dtype)[:, None]


def assert_agrees(model, X, feed=None, **offset):
    """On all rows at once, and on the first alone."""
    session, feed = session_of(exported(model)), feed or onnx_feed(model, X, **offset)
    expected = {"prediction": model.predict(X, **offset)}
    if hasattr(model, "predict_proba"):
        expected = {
            "label": expected["prediction"],
            "probabilities": model.predict_proba(X, **offset),
        }
    for rows in slice(None), slice(1):
        found = run(session, {name: values[rows] for name, values in feed.items()})
        assert [*found] == [*expected]
        for name, values in found.items():
            assert values.shape == expected[name][rows].shape
            if name == "label":
                assert_array_equal(values, expected[name][rows])
            else:
                assert_allclose(values, expected[name][rows], rtol=0, atol=1e-5, equal_nan=False)
    return session
