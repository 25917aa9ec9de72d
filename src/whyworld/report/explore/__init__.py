"""A page to play with a model on, served to this machine alone."""
