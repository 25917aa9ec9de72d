"""The multi-body world of VCD (Lei et al., 2023), re-created from the paper.

A chain of particles joined by springs, and a last particle that the action pushes, that the
first of the chain attracts and that the last of the chain repels. With four it is the paper's.
"""
