"""What the API server and Helm would say, worked out from upstream's own schemas and CEL."""
