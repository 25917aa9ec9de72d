"""From the paths that a user gives to the reader that each calls for."""
