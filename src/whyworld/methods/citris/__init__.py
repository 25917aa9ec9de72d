"""Learning from interventions: variables from their targets, and acyclic graphs."""
