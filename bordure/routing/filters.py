"""The types of route filter."""

from typing import NamedTuple

from ..controllers.cilium.versions import NEVER, Since
from ..kube.version import Version


class FilterType(NamedTuple):
    key: str
    """The field that holds its settings."""
    since: Version = Version(0, 0, 0)
    """The first Cilium that implements it."""
    is_predicted: bool = False
    """Whether a Rule's fields hold all that it does. If not, `diff` compares its settings as they are written."""
    changes_headers: bool = False
    """Cilium takes only these on a single backend."""
    has_backend: bool = False


_TYPES = {
    "RequestHeaderModifier": FilterType("requestHeaderModifier", is_predicted=True, changes_headers=True),
    "ResponseHeaderModifier": FilterType("responseHeaderModifier", is_predicted=True, changes_headers=True),
    "RequestRedirect": FilterType("requestRedirect", is_predicted=True),
    "URLRewrite": FilterType("urlRewrite", is_predicted=True),
    "RequestMirror": FilterType("requestMirror", has_backend=True),
    "ExternalAuth": FilterType("externalAuth", Since.EXTERNAL_AUTH, has_backend=True),
    "CORS": FilterType("cors", Since.CORS),
    "ExtensionRef": FilterType("extensionRef", NEVER),
}
GUARDS = ("ExternalAuth", "ExtensionRef")
"""The types that may keep a request from the backend."""


def of_type(name: str) -> FilterType:
    """A type that is not in the table is left to the route's schema."""
    return _TYPES.get(name, FilterType(name))
