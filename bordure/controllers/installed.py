"""Decides which controller serves a Gateway."""

from typing import NamedTuple

from ..kube.version import Version
from .cilium import installation, traits, versions
from .traits import SPECIFICATION, Controller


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
        return self.default if controller_name == installation.CONTROLLER_NAME else SPECIFICATION

    def of_class(self, class_name: str) -> Controller:
        """Return the controller of a GatewayClass of which only the name is known."""
        return self.default if class_name == installation.CLASS_NAME else SPECIFICATION
