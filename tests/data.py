"""Third-party test data, which lives beside the checkout and never in it."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent
SHARED = CHECKOUT.parent / "shared"


def shared(name):
    """The folder `../shared/NAME`; skips the test, or the module, where it is absent."""
    folder = SHARED / name
    if not folder.is_dir():
        pytest.skip(f"needs third-party data in ../shared/{name}", allow_module_level=True)
    return folder
