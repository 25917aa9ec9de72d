"""The stages that find a clock, variables, parents and changes from the data alone."""
