"""The commands verify, audit and access. Each picks checks from the packages below, and gathers their results."""
