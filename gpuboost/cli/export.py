"""`gpuboost export`: a model as ONNX."""

from argparse import Namespace

from gpuboost.estimators.saving import load


def run(options: Namespace) -> int:
    if options.output == "-":
        raise ValueError("An ONNX model needs a file. Name one with -o.")
    load(options.model).to_onnx(options.output)
    return 0
