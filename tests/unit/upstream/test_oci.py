"""A chart from a registry. A transport that answers as the OCI distribution specification says stands in for it."""

import hashlib

import httpx
import pytest

from bordure.upstream import oci

CHART = b"an archive"
LAYER = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip"}
CHALLENGE = 'Bearer realm="https://auth.invalid/token",service="registry",scope="repository:a/b:pull"'


def pull(content=CHART, layer=LAYER):
    digest = f"sha256:{hashlib.sha256(CHART).hexdigest()}"

    def answer(request):
        if request.url.host == "auth.invalid":
            return httpx.Response(200, json={"token": request.url.params["scope"]})
        if request.url.host == "blobs.invalid":
            return httpx.Response(400 if "authorization" in request.headers else 200, content=content)
        if request.headers.get("authorization") != "Bearer repository:a/b:pull":
            return httpx.Response(401, headers={"www-authenticate": CHALLENGE})
        if request.url.path == f"/v2/a/b/blobs/{digest}":
            return httpx.Response(307, headers={"location": "https://blobs.invalid/1"})
        assert request.url.path == "/v2/a/b/manifests/v1"
        return httpx.Response(200, json={"layers": [layer | {"digest": digest}]})

    with httpx.Client(transport=httpx.MockTransport(answer), follow_redirects=True) as client:
        return oci.chart(client, "oci://registry.invalid/a/b:v1")


def test_it_asks_for_a_token_and_follows_the_blob():
    assert pull() == CHART


@pytest.mark.parametrize(("fault", "words"), [({"content": b"other"}, "digest"), ({"layer": {}}, "no Helm chart")])
def test_what_is_not_the_chart_is_refused(fault, words):
    with pytest.raises(ValueError, match=words):
        pull(**fault)
