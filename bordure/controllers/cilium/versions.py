"""What each release of Cilium can do. To support a new minor version, change this file and the bench."""

import re
from typing import NamedTuple

from ...kube.version import PATTERN, Version

CILIUM = "1.20.5"
"""The version of Cilium against which plain files are judged when no stack names one."""
NEVER = Version(999, 0, 0)


class Minor(NamedTuple):
    gateway_api: str
    """The oldest Gateway API on which the release runs, and the one that a stack installs."""
    crds: tuple[str, ...]
    """The plurals of the CRDs without which the operator starts no Gateway controller."""
    exits_on: Version = NEVER
    """The first Gateway API whose standard CRDs make the release's operator exit."""


_CRDS = ("gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants")
MINORS = {
    (1, 19): Minor("v1.4.1", _CRDS, exits_on=Version(1, 5, 0)),
    (1, 20): Minor("v1.6.1", (*_CRDS, "backendtlspolicies", "tlsroutes")),
}


class Since:
    """Each constant is the first release that has a feature, or that is free of a fault."""

    HTTP01 = Version(1, 19, 2)  # Before it, ACME challenges get 404 beside HTTPS listeners (cilium/cilium#44492).
    LISTENER_ISOLATION = Version(1, 19, 6)  # Before it, routes land on listeners that refuse them (#46359).
    HOST_ON_TWO_PORTS = Version(1, 19, 6)  # From HOST_ON_TWO_PORTS_BROKE on, Envoy refuses that (#45623).
    HOST_ON_TWO_PORTS_BROKE = Version(1, 19, 3)
    ACCESS_LOGS = Version(1, 19, 6)
    AUTH_FAILS_CLOSED = Version(1, 20, 2)  # Before it, a missing auth Service lets everyone in (#47178).
    L2_IGNORES_LOCAL = Version(1, 20, 2)  # From it on, L2 announces no Gateway with the policy Local (#48799).
    STATUS_OF_SELECTED = Version(1, 20, 2)  # Before it, a Gateway's status lists nodes that do not listen (#47456).
    PORT_CHANGES = Version(1, 20, 3)  # Before it, Envoy refuses new ports for a live hostNetwork Gateway (#48132).
    LISTENER_SETS = TCP_AND_UDP = BACKEND_TLS = CORS = EXTERNAL_AUTH = REDIRECT_CODES = Version(1, 20, 0)
    CLIENT_CERTIFICATES = BACKEND_ALT_NAMES = BACKEND_SYSTEM_ROOTS = SESSION_PERSISTENCE = NEVER


GATEWAY_API_SHA256 = {
    "v1.4.1": {
        "backendtlspolicies": "f94f34b0c19cab6c25b53a6e672d9a684116a4e52193531fe2abcea20b51574f",
        "gatewayclasses": "7d958ad3965ea4a4996616846d9ecaf1fededbf9351b9752b8b85973936ae8c8",
        "gateways": "a02ea425fc901f197b668c9ddd56375e1f6896994914c6e6b9b4fdb85cf3ba6e",
        "grpcroutes": "b72068b42cb32051ca609e5a8dfefb16904d164abe2e71d9f3c776fae41c4dab",
        "httproutes": "98c6777c22309d319292e9c288ee632006c9ffdd4272383d6f9dffa3fbccaf14",
        "referencegrants": "d74fc2f8e90094f4c4d6dc13a2d720011a40e30e5640b3e2a2051fac820f6584",
    },
    "v1.6.1": {
        "backendtlspolicies": "0d48c9e4b53dd9510cf615b9b1192d9d7afb07a1cc0498c9515627cb1c075419",
        "gatewayclasses": "53710048ba26f8620eed59d5e51b157ecf040daf5c6eef31a4b991e0808c4be5",
        "gateways": "25b885f5870b8fff1ae82efa2628b2761cef3745900c2aecf8fb76629a01255a",
        "grpcroutes": "53a8d029da8f07e55d3fa58a5cf6de5950dab19fbb8d6a8082fb5e51ca5ef6fc",
        "httproutes": "a424a0d6c953b162e71d1d97bb7e75012d8f1ac264e7274f2763d1b96ab39852",
        "listenersets": "bf4d4b02564999b2558b96e31465129895db9b3a8adfb90adb9c80eac52a3a70",
        "referencegrants": "8c645e9333cfa67790cc2a53e0c00076f88b2bd4230d2b49688c78bc34f9b2c3",
        "tcproutes": "d5104d0cf30e924f5e3c9e2e76abd46876401c34ca33b9e79321523eee78c7f6",
        "tlsroutes": "bb8b67926e5d9652cbfd2e19063b7c1d9e78806c9dd671608f57baef2f2e3bbb",
        "udproutes": "4b80684c2bf8ef4b0a2a3ab45164ac9f96258fc69912645ff50ced595b0aa6de",
        "vap_safeupgrades": "afb0ea1b3cc2e9344d93b0926fbe741aeb48ab4439f9f7b4b77b9ac94faf6c2e",
    },
}
"""The checksums of the standard channel's files, by the end of each file's name."""
EXPERIMENTAL_SHA256 = {
    "v1.4.1": {
        "backendtlspolicies": "8c910e7f16f508fa367bd333d985fe68949069f40792d8cea6e38dcc899fcc6a",
        "gatewayclasses": "17626267c36f9f36ffcfe82f120211582dd4beec058fc56acf2559cac851b0d0",
        "gateways": "9f7c7b883a4070dee86c65fc9e5be126b54c38514fe8be83e4ac2cbf78e86175",
        "grpcroutes": "02bd77f395eae9e3251e1d2e03f1c3fdeb7973ba20419f143b2aaf41eb2e4879",
        "httproutes": "578a5c4e48888757e13e4923b534d253073f43aadd88729f75da1aa95b15b258",
        "referencegrants": "9f7d8d526e47c19e27c783211ef89995faa6d5dd0cb66fb773655a56e487337c",
        "tcproutes": "d8dc687cdb177c7100ee5cdf3d8c07304c6d1373df10317928b4b98438215d61",
        "tlsroutes": "1dee8d7e1a56dadf0e88466bfef8a8afc5664a94e95d6b2fb812f03d0b198748",
        "udproutes": "0a69b7f9c5f432d21f090a67b15f3fffc1a7b7d93e472b15928d59f289b1fb0d",
    },
    "v1.6.1": {
        "backendtlspolicies": "7fa88a1a7d5f13f8a960e8bd48903835a0b833e0f6706f401101a27ff36aff3b",
        "gatewayclasses": "ff653735d0477f97fb3cb2a21245f55ac6996dfe4f39969150f6989d0f1da826",
        "gateways": "97092d53c4f61a9d1754f608ad1dc85566e197facb35d629132ff08954bd4422",
        "grpcroutes": "edfefc338093cdef9e0e4832c8286792934d76724c41a80eee22a1be73c132c6",
        "httproutes": "a3615d380381a768edbca2cfec067c037afa82e86bc9b1e29a0b84c8a28d76b3",
        "listenersets": "e201afb91dc7c9a4e2b101243639a2b08fe6863f43a83921f97a5ca823ef6a2f",
        "referencegrants": "e1d9a270f94895640db547421dfa708db2ae935a1a8c033a6cf6481274f5029e",
        "tcproutes": "0db798d0997a254120de668fdfb1a536c296e7e99c0a20e1004bc5f6fc7d213f",
        "tlsroutes": "c7fcddb73966fc83ad7001eff8bb910d8a640c7c1f280254e88b93541fc9a82b",
        "udproutes": "5832d701ebe3330dc3b033dfe6aa54bff2d565939ad6e6dc2722dbe2ea1e35fb",
        "vap_safeupgrades": "0d286059670490d68d11196604258979e0925d74d66de417b4a1a625d7cdeb00",
    },
}
"""The checksums of the experimental channel's files, without gateway.networking.x-k8s.io, which Cilium ignores."""


def checksums(gateway_api: str, *, experimental: bool) -> dict[str, str]:
    """Return the checksums of a release's CRDs, or none if that release is not pinned."""
    return (EXPERIMENTAL_SHA256 if experimental else GATEWAY_API_SHA256).get(gateway_api, {})


def minor(version: Version) -> Minor:
    """Return what a release needs. One that is not in the table is taken to behave as the nearest that is."""
    return MINORS[min(max(version.series, min(MINORS)), max(MINORS))]


def oldest_kubernetes(gateway_api: Version) -> Version:
    """Return the oldest usable Kubernetes: 1.30 for admission policies, and 1.31 for the isIP in v1.5's CRDs."""
    return Version(1, 31, 0) if gateway_api >= Version(1, 5, 0) else Version(1, 30, 0)


def is_supported(text: str) -> bool:
    return re.fullmatch(PATTERN, text) is not None and Version.parse(text).series >= min(MINORS)


def short(version: tuple[int, ...]) -> str:
    """Return a version without its patch number, such as `1.20`."""
    return f"{version[0]}.{version[1]}"


def mismatch(cilium: Version, gateway_api: Version, *, experimental: bool = False) -> str | None:
    """Return why this Cilium does not work with these CRDs, or None if it does."""
    needed = Version.parse(minor(cilium).gateway_api)
    if gateway_api < needed:
        return f"Cilium {cilium} needs the Gateway API v{needed} or later, and starts no controller on v{gateway_api}"
    if gateway_api >= minor(cilium).exits_on and not experimental:
        return f"the operator of Cilium {cilium} exits when it finds the standard CRDs of v{gateway_api}"
    return None
