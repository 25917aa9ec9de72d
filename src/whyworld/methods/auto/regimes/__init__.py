"""Recurring regimes in recordings that have no labels."""
