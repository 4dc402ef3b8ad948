"""Container images, assembled from the programs at hand, since a bench reaches no registry."""
