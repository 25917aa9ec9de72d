"""One adapter for each format of file."""
