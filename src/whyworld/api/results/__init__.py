"""What `graph`, `diagnose`, `encode` and `predict` return, in the user's names and units."""
