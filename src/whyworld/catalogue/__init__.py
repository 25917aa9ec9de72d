"""Methods and worlds by name."""
