"""All that one Gateway controller does otherwise than the specification says."""
