"""The default method, with the stages that find its variables, graph and mechanisms."""
