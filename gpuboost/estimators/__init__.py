"""Parameters and the scikit-learn contract. A family is a pool and its defaults."""
