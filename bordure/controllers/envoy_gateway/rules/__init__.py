"""The rules that hold only for Envoy Gateway. The module `stack` judges a config, and brings pydantic."""
