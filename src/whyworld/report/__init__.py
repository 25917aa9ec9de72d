"""Results in words, in plots and on pages. Plain values in; no model is run here."""
