"""Everything about the edge that can be decided without Pulumi."""
