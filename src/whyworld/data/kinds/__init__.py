"""Columns of labels and of angles: finding them, and what a model gets of them."""
