"""From any container, and from text, to columns of numbers, dates or levels."""
