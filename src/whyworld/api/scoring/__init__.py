"""`evaluate` and `score`: how well a model forecasts, and how much of the truth it found."""
