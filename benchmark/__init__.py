"""bordure against the plain tools on the same work, in one run: `python -m benchmark --help`."""
