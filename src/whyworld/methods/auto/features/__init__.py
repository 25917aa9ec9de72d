"""Variables for cluttered video, from frozen features."""
