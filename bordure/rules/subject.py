"""What every rule is given."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..objects import Manifest
from ..routing import Verdicts
from ..versions import Version

if TYPE_CHECKING:
    from ..plan.model import Plan


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    objects: Sequence[Manifest]
    """Those that the stack plans, and those of plain files."""
    verdicts: Verdicts
    cilium: Version
    plan: "Plan | None"
    """None when only plain files are checked."""
