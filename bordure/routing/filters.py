"""The types of route filter."""

from typing import NamedTuple

from ..controllers.cilium.versions import NEVER, Since
from ..kube.version import Version


class FilterType(NamedTuple):
    key: str
    """The name of the field that holds the filter's settings."""
    since: Version = Version(0, 0, 0)
    """The first version of Cilium that implements the filter."""
    is_predicted: bool = False
    """True if a Rule's fields hold all that the filter does. If not, `diff` compares its settings as written."""
    changes_headers: bool = False
    """True if the filter changes headers. Cilium takes no other filter on a single backend."""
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
"""The types of filter that may keep a request from the backend."""


def of_type(name: str) -> FilterType:
    """Return what is known of a filter type. An unknown one gets defaults, and is left to the route's schema."""
    return _TYPES.get(name, FilterType(name))
