import random

from bordure.routing import Request

from . import objects as o

PATHS = [("Exact", "/a"), ("PathPrefix", "/"), ("PathPrefix", "/a/"), ("PathPrefix", "/a/b")]
PATHS += [("RegularExpression", "/a.*"), ("RegularExpression", ".*b")]


def conditions(chance, names):
    values = [{"value": "1"}, {"value": "12"}, {"type": "RegularExpression", "value": "1.*"}]
    return [{"name": name, **chance.choice(values)} for name in names if chance.random() < 0.5]


def test_it_leaves_out_no_entry_that_a_scan_would_find():
    chance, found = random.Random(1), 0
    matches = (
        o.path(*chance.choice(PATHS)) | {"headers": conditions(chance, "Xy"), "queryParams": conditions(chance, "q")}
        for _ in range(150)
    )
    routes = [o.route(o.rule(match), key=f"shop/r{number}") for number, match in enumerate(matches)]
    (host,) = o.verdicts_of(o.gateway(), *routes).proxies["edge/main"].tables[0].values()
    for _ in range(300):
        headers = tuple((name, chance.choice(["1", "12", "2"])) for name in chance.choices("xY", k=2))
        target = chance.choice(["/", "/a", "/a/b/c", "/ab"]) + chance.choice(["", "?q=1", "?q=13"])
        request = Request("http", "a.test", 80, target, headers=headers)
        taking = [entry for entry in host.entries if entry.mismatch(request) is None]
        candidates = host.candidates(request)
        assert [entry for entry in candidates if entry in taking] == taking
        assert len(candidates) < len(host.entries)
        found += len(taking)
    assert found > 1000
