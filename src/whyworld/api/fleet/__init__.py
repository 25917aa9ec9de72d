"""A fleet: a model and a verdict for each of many machines."""
