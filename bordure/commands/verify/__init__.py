"""Sends a request to every rule, and compares each answer with the prediction."""

from .against import OldController
from .run import Options, Result, verify

__all__ = ["OldController", "Options", "Result", "verify"]
