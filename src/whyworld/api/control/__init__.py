"""A model as something to act with: a step function, a planner and an environment."""
