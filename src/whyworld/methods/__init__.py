"""A folder per method, with its stages beside its recipe."""
