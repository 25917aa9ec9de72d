"""Objectives, stages and the one gradient loop."""
