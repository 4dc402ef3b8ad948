"""The bench's one error type."""


class BenchError(Exception):
    """The bench cannot do what was asked. The message is meant for a person, and says what to do."""
