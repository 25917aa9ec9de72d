"""Finding the rigid parts that move in a video, and their joints, without labels."""
