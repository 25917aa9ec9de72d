"""What is worked out from a fitted model: forecasts, scores and control."""
