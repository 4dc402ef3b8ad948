"""What a change to the input does to traffic."""

from .changes import Action, Change, Difference, Topic
from .compare import compare

__all__ = ["Action", "Change", "Difference", "Topic", "compare"]
