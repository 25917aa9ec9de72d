"""Parse and print."""
