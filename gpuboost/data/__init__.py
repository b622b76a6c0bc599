"""From a user's table to numeric columns, and from those to bins and scaled columns."""
