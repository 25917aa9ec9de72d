"""Acting with a model: its state, its slopes, and the search for good actions."""
