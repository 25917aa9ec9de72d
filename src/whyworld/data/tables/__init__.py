"""Named columns of cells, the formats other than text that hold them, and their episodes."""
