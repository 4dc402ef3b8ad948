"""Cilium as a Gateway controller. Its modules lie at several layers, so this file imports none of them."""
