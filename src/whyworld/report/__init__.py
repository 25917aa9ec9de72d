"""Pictures of results, and the page that holds them. Plain values in; no model is run here."""
