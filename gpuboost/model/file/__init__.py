"""The model file. docs/model-file.md is its contract, and every name written here is part of it."""
