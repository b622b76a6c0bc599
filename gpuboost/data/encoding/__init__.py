"""From those columns to the matrix of derived columns that learners read."""
