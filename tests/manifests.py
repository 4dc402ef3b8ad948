"""Kubernetes objects for tests."""


def make(api_version, kind, key, **content):
    """`key` is `namespace/name`, or a name alone."""
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}
