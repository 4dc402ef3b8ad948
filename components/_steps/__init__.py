"""The way from a Command to the step that this program runs for it."""
