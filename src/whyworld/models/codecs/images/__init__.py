"""Codecs between images on the host and the few numbers that a prior sees of each."""
