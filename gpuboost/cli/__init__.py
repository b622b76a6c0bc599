"""The `gpuboost` command."""
