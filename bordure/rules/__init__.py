"""Models, objects and verdicts -> findings. Each file has one subject."""
