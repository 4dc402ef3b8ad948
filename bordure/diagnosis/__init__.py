"""Runs the health checks, the general ones and those of the controller, in the order that finds a cause."""
