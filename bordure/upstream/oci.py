"""Downloads a public Helm chart from an OCI registry, so that helm need not be installed."""

import hashlib
import re

import httpx

from ..kube.fields import at, items_at

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_API_HOSTS = {"docker.io": "registry-1.docker.io"}


def chart(client: httpx.Client, reference: str) -> bytes:
    """Return the archive at `oci://HOST/NAME:TAG`. Raise httpx.HTTPError or ValueError if there is none."""
    host, _, tagged = reference.removeprefix("oci://").partition("/")
    name, _, tag = tagged.partition(":")
    base, headers = f"https://{_API_HOSTS.get(host, host)}/v2/{name}", {"Accept": _MANIFEST}
    answer = client.get(f"{base}/manifests/{tag}", headers=headers)
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', answer.headers.get("www-authenticate", "")))
    if answer.status_code == httpx.codes.UNAUTHORIZED and (realm := challenge.pop("realm", None)):
        granted = client.get(realm, params=challenge).raise_for_status().json()
        headers["Authorization"] = f"Bearer {at(granted, 'token')}"
        answer = client.get(f"{base}/manifests/{tag}", headers=headers)
    for layer in items_at(answer.raise_for_status().json(), "layers"):
        if at(layer, "mediaType") == _CHART:
            content = client.get(f"{base}/blobs/{at(layer, 'digest')}", headers=headers).raise_for_status().content
            if at(layer, "digest") != f"sha256:{hashlib.sha256(content).hexdigest()}":
                raise ValueError("the chart does not have the digest that its manifest gives")
            return content
    raise ValueError("it is no Helm chart")
