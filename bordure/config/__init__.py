"""Reads a stack's config into frozen models."""
