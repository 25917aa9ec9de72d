"""With the graph found: building, tuning and repairing the sparse prior's mechanisms."""
