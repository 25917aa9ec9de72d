"""BISCUIT (Lippe et al., 2023), and the stages that find variables from interactions."""
