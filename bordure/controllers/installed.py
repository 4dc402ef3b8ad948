"""Decides which controller serves a Gateway."""

import re
from typing import NamedTuple

from ..kube.version import Version
from .cilium import installation, traits, versions
from .envoy_gateway import installation as envoy_gateway
from .envoy_gateway.traits import ENVOY_GATEWAY, OF_A_STACK
from .traits import SPECIFICATION, Controller

_LIKE_ENVOY_GATEWAY = re.compile(r"(eg|envoy|envoygateway)(-.*)?")


class Installed(NamedTuple):
    """The controllers that a cluster runs, as far as their traits depend on how they are installed."""

    cilium: Version = Version.parse(versions.CILIUM)
    host_network: bool = False

    @property
    def default(self) -> Controller:
        """Return the controller that a Gateway is taken to have when nothing is known of it."""
        return traits.cilium(self.cilium, self.host_network)

    def named(self, controller_name: object) -> Controller:
        """Return the controller that a GatewayClass, or an entry in a route's status, names so."""
        if controller_name == envoy_gateway.CONTROLLER_NAME:
            return ENVOY_GATEWAY
        return self.default if controller_name == installation.CONTROLLER_NAME else SPECIFICATION

    def of_class(self, class_name: str) -> Controller:
        """Return the controller of a GatewayClass of which only the name is known."""
        if class_name == envoy_gateway.ASSUMED_CLASS:
            return OF_A_STACK
        return self.default if class_name == installation.CLASS_NAME else SPECIFICATION

    def guessed(self, class_name: str, *, has_policies: bool) -> Controller:
        """Return the likely controller of a class that `of_class` does not know, by its name or its policies."""
        return ENVOY_GATEWAY if has_policies or _LIKE_ENVOY_GATEWAY.fullmatch(class_name) else SPECIFICATION

    def of_gateway(self, key: str, class_name: str) -> Controller:
        """Return the controller of a stack's Gateway, by its keys `controller` and `className`."""
        return OF_A_STACK if key == envoy_gateway.KEY else self.of_class(class_name)
