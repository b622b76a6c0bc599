"""The fitted model as plain NumPy data. It does not know where it was trained."""
