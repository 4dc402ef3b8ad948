"""The public edge of a cluster, as the stack's config describes it."""

from pulumi_bordure import Edge, read_plan

edge = Edge(read_plan())
edge.export()
