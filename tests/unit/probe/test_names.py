"""How answers of DNS are judged. A stand-in on loopback gives them; tests/journeys/test_dns.py asks BIND."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.rrset
import pytest

from bordure.plan.contract import Frontend, TeamListener
from bordure.plan.dns import record_sets
from bordure.probe import names

EDGE, OTHER, BALANCER = "192.0.2.10", "192.0.2.99", "lb.cloud.test"
ZONE = {
    "right.test": {"A": [EDGE]},
    "stale.test": {"A": [EDGE, OTHER]},
    "old-six.test": {"A": [EDGE], "AAAA": ["2001:db8::99"]},
    "six.test": {"AAAA": ["2001:db8::10"]},
    "empty.test": {"TXT": ["x"]},
    "cname.test": {"CNAME": [f"{BALANCER.upper()}."]},
    "astray.test": {"CNAME": ["stale.test."]},
    "alias.test": {"A": ["203.0.113.1"]},
    BALANCER: {"A": ["203.0.113.1", "203.0.113.2"]},
}


class StandIn(socketserver.BaseRequestHandler):
    def handle(self):
        packet, connection = self.request
        response = dns.message.make_response(dns.message.from_wire(packet))
        name, kind = str(response.question[0].name)[:-1], response.question[0].rdtype.name
        if "CNAME" in ZONE.get(name, ()):
            response.answer.append(dns.rrset.from_text(f"{name}.", 5, "IN", "CNAME", *ZONE[name]["CNAME"]))
            name = ZONE[name]["CNAME"][0][:-1].lower()
        if values := ZONE.get(name, {}).get(kind):
            response.answer.append(dns.rrset.from_text(f"{name}.", 5, "IN", kind, *values))
        elif name not in ZONE:
            response.set_rcode(dns.rcode.NXDOMAIN if name.endswith(".test") else dns.rcode.REFUSED)
        connection.sendto(response.to_wire(), self.client_address)


@pytest.fixture(scope="module")
def server():
    with socketserver.UDPServer(("127.0.0.1", 0), StandIn) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield "{}:{}".format(*listening.server_address)
        listening.shutdown()


@pytest.mark.parametrize(
    ("host", "edge", "code", "said"),
    [
        ("right.test", [EDGE, "192.0.2.11"], None, None),
        ("six.test", ["2001:DB8:0::10"], None, None),
        ("cname.test", [BALANCER], None, None),
        ("alias.test", [BALANCER], None, None),
        ("right.test", [BALANCER], "dns-record-wrong", f"leads to {EDGE}, and the edge is at {BALANCER}"),
        ("stale.test", [EDGE], "dns-record-wrong", f"leads to {OTHER},"),
        ("old-six.test", [EDGE], "dns-record-wrong", "leads to 2001:db8::99,"),
        ("astray.test", [EDGE], "dns-record-wrong", f"leads to stale.test, and so to {OTHER},"),
        ("empty.test", [EDGE], "dns-record-missing", "leads to no address"),
        ("*.right.test", [EDGE], "dns-record-missing", ".right.test leads to no address"),
        ("shop.example", [EDGE], "dns-no-answer", "REFUSED"),
    ],
)
def test_where_a_name_leads(server, host, edge, code, said):
    found = names.problems({host: edge}, server).get(host)
    assert (found.code, said in found.message) == (code, True) if code else found is None


@pytest.mark.parametrize(
    ("addresses", "expected"),
    [
        ((EDGE, "2001:db8::1", OTHER), [("A", [EDGE, OTHER]), ("AAAA", ["2001:db8::1"])]),
        ((BALANCER, "second.cloud.test"), [("CNAME", [BALANCER])]),
        (("shop.test",), []),
        ((), []),
    ],
)
def test_the_records_of_a_host_with_two_listeners(addresses, expected):
    where = {"host": "shop.test", "protocol": "HTTPS", "gateway": "shared", "namespace": "gateway"}
    listeners = [TeamListener(name=str(port), port=port, **where) for port in (443, 8443)]
    frontend = Frontend(namespace="gateway", name="shared", via="loadBalancer", addresses=addresses)
    assert [(made.type, made.values) for made in record_sets(listeners, {"shared": frontend})] == expected


@pytest.mark.parametrize("resolver", ["https://dns.test/query", "192.0.2.1:0", "192.0.2.300", ""])
def test_a_bad_resolver_is_refused(stack, resolver):
    (finding,) = stack.write(gate={"dns": {"resolver": resolver}}).findings()
    assert finding["path"] == "gate.dns.resolver" and "is not a name server" in finding["message"]
