"""Simulators whose physics is data, so that an intervention is an edit."""
