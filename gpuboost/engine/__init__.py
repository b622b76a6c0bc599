"""A whole fit, with no estimator."""
