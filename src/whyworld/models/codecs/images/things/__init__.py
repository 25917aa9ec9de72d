"""Images as things that keep their state until they are touched."""
