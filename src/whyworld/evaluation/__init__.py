"""How well a model forecasts, and what it recovered."""
