"""Learn a causal world model from recordings."""
