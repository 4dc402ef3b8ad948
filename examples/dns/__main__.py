"""The edge of the stack's config, and its DNS records. nsupdate makes them here, where any DNS provider could."""

import functools

from pulumi_bordure import Edge, read_plan
from pulumi_command import local

SERVER = "192.0.2.1 8053"

edge = Edge(read_plan())
edge.export()


def additions(host, records):
    own = (record for record in records if record["name"] == host)
    return "\n".join(f"add {host}. 60 {record['type']} {value}" for record in own for value in record["values"])


# `hosts` is plain, so a preview shows each resource even while the addresses are unknown.
for host in edge.hosts:
    local.Command(
        f"record/{host}",
        create='printf "%s\\n" "$CLEAR" "$ADD" send | nsupdate -k secrets/tsig.key',
        delete='printf "%s\\n" "$CLEAR" send | nsupdate -k secrets/tsig.key',
        environment={
            "CLEAR": "\n".join([f"server {SERVER}", *(f"delete {host}. {kind}" for kind in ("A", "AAAA", "CNAME"))]),
            "ADD": edge.dns_records.apply(functools.partial(additions, host)),
        },
    )
