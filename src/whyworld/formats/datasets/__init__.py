"""Formats that hold named signals, and say themselves where each episode ends."""
