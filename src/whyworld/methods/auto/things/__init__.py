"""Finding things in a video by when they change."""
