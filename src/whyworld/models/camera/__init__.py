"""What a camera adds to a scene: its light, its view, its noise and its blur. NumPy only."""
