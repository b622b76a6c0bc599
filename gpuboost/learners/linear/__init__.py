"""Ridge regression: on the columns, on random features, and with an exact kernel."""
