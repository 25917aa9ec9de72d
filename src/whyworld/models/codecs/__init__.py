"""From one frame to variables, and back."""
