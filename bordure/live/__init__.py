"""Everything that talks to a cluster, or sends a request."""
