"""Stack config -> frozen models."""
