"""Small networks, and how they are trained."""
