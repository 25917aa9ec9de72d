"""From the bytes of a text file to a table."""
