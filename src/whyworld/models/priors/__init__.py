"""How variables move, and the beliefs in which that is said."""
