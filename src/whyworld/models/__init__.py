"""A world model is a codec and a prior."""
