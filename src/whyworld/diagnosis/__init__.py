"""Evidence that a mechanism changed."""
