"""Turns models, objects and verdicts into findings. Each file has one subject."""
