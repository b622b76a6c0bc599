"""Scores from a fitted model, on any backend."""
