"""What every layer shares: errors, the schema, settings and progress."""
