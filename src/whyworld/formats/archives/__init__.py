"""The layouts in which BISCUIT's authors store their data sets (Lippe et al., 2023)."""
