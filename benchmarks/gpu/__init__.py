"""Checks and times the CUDA path on one card: `python -m benchmarks.gpu`."""
