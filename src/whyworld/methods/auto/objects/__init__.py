"""Finding the objects in a video, without labels."""
