"""Which columns are used, what for, and which rows are kept."""
