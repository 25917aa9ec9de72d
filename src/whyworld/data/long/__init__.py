"""Inputs too long to hold or to work on at once."""
