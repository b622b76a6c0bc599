"""Finding copies, subjects and time order among the rows."""
