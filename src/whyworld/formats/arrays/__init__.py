"""The array format, and NumPy's files."""
