"""Recordings whose observations are frames: uint8, with the channels last."""
