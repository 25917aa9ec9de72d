"""From one frame's numbers to variables, and back."""
