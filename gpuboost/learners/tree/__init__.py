"""The grower, and the learners that use it."""
