"""The section that has the Prometheus Operator watch the edge."""

from pydantic import Field

from . import fields
from .fields import Name, Section


class MonitoringConfig(Section):
    namespace: Name = "bordure"
    """Where the monitors, the rules and the dashboard go. Any other than the default must exist."""
    labels: fields.Labels = Field(default_factory=dict)
    """Labels for all of those, by which your Prometheus selects them."""
    dashboard: bool = True
    """Make a ConfigMap with the dashboard, for Grafana's sidecar."""
