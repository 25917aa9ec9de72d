"""The iTHOR kitchen of BISCUIT (Lippe et al., 2023), drawn anew from its description."""
