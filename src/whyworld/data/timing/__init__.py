"""From a column of times to an even clock."""
