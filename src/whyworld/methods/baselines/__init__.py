"""The priors that BISCUIT is compared with, and the mechanisms that their models keep."""
