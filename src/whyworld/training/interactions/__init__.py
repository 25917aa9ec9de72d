"""The stages that find variables from what actions touch."""
