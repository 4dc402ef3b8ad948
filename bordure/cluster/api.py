"""The one adapter to the API server."""

import contextlib
import datetime
import email.utils
import functools
import json
import threading
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, TypeVar

import kubernetes
import urllib3

from ..findings import CannotTell, Code, error
from ..kube.objects import Json, Kind, Manifest
from ..kube.version import Version
from .kubeconfig import connect

T = TypeVar("T")

FIELD_MANAGER = "bordure"

_TIMEOUTS = (5, 60)
_TRIES_WHEN_THROTTLED = 10
_OPEN_API = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Unreachable(CannotTell):
    """The API server gave no answer, or an error that may pass on a later try."""

    said: str | None = None
    """The API server's own message, if it did answer."""


class Refused(CannotTell):
    """The API server refused the request."""

    def __init__(self, status: int, action: str, reason: str) -> None:
        fix = "Use credentials that may do this." if status in (401, 403) else "Fix what the message names."
        super().__init__(error(Code.CLUSTER_REFUSED, f"the API server refused to {action}: {reason}", fix))
        self.status = status
        self.reason = reason


class Forbidden(Refused):
    """These credentials lack the right, or an admission policy denies the request."""


def if_allowed(read: Callable[[], T]) -> T | None:
    """Return what `read` returns, or None if it is forbidden, as most things are for a team's credentials."""
    try:
        return read()
    except Forbidden:
        return None


class ApiClient:
    """Talks to the API server, finding its kubeconfig as kubectl does. A kind that is not served has no objects."""

    def __init__(self, context: str | None, kubeconfig: str | None = None, files: str | None = None) -> None:
        """Connect. `kubeconfig` is the text of one to use, and `files` stands in for the variable KUBECONFIG."""
        self.context = context
        self._plurals: dict[Kind, str] = {}
        self._connect = functools.partial(connect, context, kubeconfig, files)
        self._session, self._renewal = self._connect(), threading.Lock()

    @property
    def server(self) -> str:
        """Return the API server's URL."""
        return str(self._session.client.configuration.host)

    def version(self) -> Version:
        return Version.parse(json.loads(self._text("GET", "/version") or "{}")["gitVersion"].partition("+")[0])

    def serves(self, kind: Kind) -> bool:
        return self._path(kind) is not None

    def api_versions(self) -> list[str]:
        """Return each GROUP/VERSION that the server has, with a group's preferred version first."""
        found: list[str] = []
        for group in json.loads(self._text("GET", "/apis") or "{}").get("groups", ()):
            found += (version["groupVersion"] for version in group["versions"])
        return found

    def listable_kinds(self, api_version: str) -> list[Kind]:
        """Return the kinds of one GROUP/VERSION that can be listed."""
        resources = json.loads(self._text("GET", f"/apis/{api_version}") or "{}").get("resources", ())
        return [Kind(api_version, resource["kind"]) for resource in resources if "list" in resource["verbs"]]

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None:
        text = self._at("GET", kind, namespace, name)
        return None if text is None else Manifest(json.loads(text))

    def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        only_metadata: bool = False,
    ) -> list[Manifest]:
        """List a kind's objects, in every namespace unless one is given. `labels` and `fields` are selectors."""
        headers = {"Accept": _ONLY_METADATA} if only_metadata else {}
        text = self._at(
            "GET", kind, namespace, label_selector=labels or None, field_selector=fields or None, header_params=headers
        )
        items = json.loads(text)["items"] if text else None
        return [Manifest({**item, "apiVersion": kind.api_version, "kind": kind.kind}) for item in items or ()]

    def log(self, pod: Manifest, *, tail: int | None = None) -> str:
        """Return the log of the pod's first container."""
        query = [("container", pod.spec["containers"][0]["name"]), *([("tailLines", tail)] if tail else [])]
        return self._at("GET", pod.api_kind, pod.namespace, pod.name, "log", query_params=query) or ""

    def from_pod(self, namespace: str, pod: str, path: str, query: dict[str, str], timeout: float) -> str:
        """Have the API server get a page from a pod, which is given as NAME:PORT."""
        url = f"/api/v1/namespaces/{namespace}/pods/{pod}/proxy/{path}"
        return str(self._request("GET", url, query_params=list(query.items()), _request_timeout=timeout).data.decode())

    def now(self) -> datetime.datetime:
        """Return the time by the API server's clock, which may differ from this machine's."""
        date = self._request("GET", "/version").headers.get("date")
        return email.utils.parsedate_to_datetime(date) if date else datetime.datetime.now(datetime.UTC)

    def open_api(self, api_version: str) -> Json:
        """Return the schemas of one GROUP/VERSION, with the CRDs' defaults. Any user may read them."""
        return dict(json.loads(self._text("GET", f"/openapi/v3/apis/{api_version}") or "{}"))

    def prepare_open_api(self) -> None:
        """Have the server build the schemas that Pulumi's provider waits for, as it must after a CRD changes."""
        with contextlib.suppress(Refused, Unreachable):  # The provider asks again, and reports what is wrong.
            self._request("GET", "/openapi/v2", header_params={"Accept": _OPEN_API, "Range": "bytes=0-0"})

    def create(self, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        return self._write("POST", manifest, dry_run="All" if dry_run else None)

    def apply(self, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Apply the object server-side, taking the fields that it names from whoever held them."""
        options = {"content_type": "application/apply-patch+yaml", "force_conflicts": "true"}
        return self._write("PATCH", manifest, manifest.name, dry_run="All" if dry_run else None, **options)

    def patch(self, target: Manifest, changes: Json, *subresource: str, dry_run: bool = False) -> Manifest:
        """Send a JSON merge patch, and return the result. If the object is missing, return `target` itself."""
        options = {"content_type": "application/merge-patch+json", "field_manager": FIELD_MANAGER}
        options |= {"dry_run": "All"} if dry_run else {}
        text = self._at("PATCH", target.api_kind, target.namespace, target.name, *subresource, body=changes, **options)
        return Manifest(json.loads(text)) if text else target

    def delete(self, target: Manifest) -> None:
        self._at("DELETE", target.api_kind, target.namespace, target.name, propagation_policy="Background")

    def _write(self, method: str, manifest: Manifest, *names: str, **options: Any) -> Manifest:
        options |= {"body": manifest.body, "field_manager": FIELD_MANAGER}
        if text := self._at(method, manifest.api_kind, manifest.namespace, *names, **options):
            return Manifest(json.loads(text))
        raise Refused(404, f"write a {manifest.kind}", "its kind or its namespace does not exist")

    def _at(self, method: str, kind: Kind, namespace: str | None, *names: str, **request: Any) -> str | None:
        path = self._path(kind, namespace)
        if path is None:
            return None
        return self._text(method, "/".join([path, *(urllib.parse.quote(name, safe="") for name in names)]), **request)

    def _path(self, kind: Kind, namespace: str | None = None) -> str | None:
        root = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
        if kind not in self._plurals:
            for resource in json.loads(self._text("GET", root) or "{}").get("resources", ()):
                if "/" not in resource["name"]:
                    self._plurals[Kind(kind.api_version, resource["kind"])] = resource["name"]
        if kind not in self._plurals:
            return None
        scope = f"/namespaces/{urllib.parse.quote(namespace, safe='')}" if namespace else ""
        return f"{root}{scope}/{self._plurals[kind]}"

    def _text(self, method: str, path: str, **request: Any) -> str | None:
        try:
            return str(self._request(method, path, **request).data.decode(errors="replace"))
        except Refused as refusal:
            if refusal.status != 404:
                raise
        return None

    def _request(self, method: str, path: str, tries: int = _TRIES_WHEN_THROTTLED, **request: Any) -> Any:
        with self._renewal:
            if self._session.has_expired:
                self._session = self._connect()
        # The library's own discovery reads every API group, and keeps a cache file that a new CRD outdates.
        client = kubernetes.dynamic.DynamicClient(self._session.client, discoverer=lambda *_: None)
        try:
            response = client.request(method, path, serialize=False, **{"_request_timeout": _TIMEOUTS} | request)
            response.read(cache_content=True)
            return response
        except kubernetes.dynamic.exceptions.DynamicApiError as answer:
            if answer.status == 429 and tries > 1:  # The server did nothing, so a write can be sent again too.
                pause = str((answer.headers or {}).get("Retry-After"))
                time.sleep(min(int(pause), _TIMEOUTS[1]) if pause.isdecimal() else 1)
                return self._request(method, path, tries - 1, **request)
            text = answer.body or answer.reason or ""
            reason = json.loads(text).get("message", text) if text.startswith("{") else text.strip()
            if answer.status == 429 or not 300 <= answer.status < 500:
                raise self._unreachable(reason, answer.status) from answer
            raise (Forbidden if answer.status == 403 else Refused)(answer.status, f"{method} {path}", reason) from None
        except (urllib3.exceptions.HTTPError, OSError) as problem:
            raise self._unreachable(str(getattr(problem, "reason", None) or problem)) from problem

    def _unreachable(self, reason: str, status: int | None = None) -> Unreachable:
        message = f"no answer from the API server at {self.server}: {f'{status}, ' if status else ''}{reason}"
        context = f" --context {self.context}" if self.context else ""
        failure = Unreachable(error(Code.NO_CLUSTER, message, f"Make `kubectl{context} get nodes` work first."))
        failure.said = reason if status else None
        return failure
