"""A fitted model as an ONNX graph, and a table as that graph's inputs."""

from gpuboost.export.feed import onnx_feed

__all__ = ["onnx_feed"]
