"""A release's version number."""

from typing import NamedTuple

PATTERN = r"v?[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}(-[0-9a-z.]+)?"
"""The pattern of the texts that `Version.parse` reads."""


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def parse(cls, text: str) -> "Version":
        """Read `1.20.5` or `v1.6.1`. A pre-release suffix is dropped."""
        return cls(*(int(part) for part in text.removeprefix("v").partition("-")[0].split(".")))

    @property
    def series(self) -> tuple[int, int]:
        return self.major, self.minor

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"
