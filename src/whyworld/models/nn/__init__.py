"""Small networks and gates."""
