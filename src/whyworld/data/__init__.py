"""Recordings on the host, and a reader for each format."""
