"""The components of an edge. Each is made from its part of a plan, and is told what it waits for."""
