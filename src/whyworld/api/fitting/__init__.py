"""A fit from its arguments to its model: what is checked and prepared, and what is kept."""
