"""Variational Causal Dynamics and its baselines, as published (Lei et al., 2023)."""
