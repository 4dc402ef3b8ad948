"""The team `demo` serves a preview of podinfo v2 under a path of its own host."""

import pulumi
from pulumi_bordure import AppRoutes, Cluster
from pulumi_command import local

preview = AppRoutes(
    "preview",
    {
        "team": "demo",
        "hosts": ["podinfo.banc.test"],
        "rules": [{"path": "/preview", "rewrite": {"path": "/"}, "to": "podinfo-v2:9898"}],
    },
    Cluster(pulumi.Config().require("context")),
)

# Runs only once a real request has reached the backend, as does anything with `depends_on=[preview]`.
announcement = local.Command("announce", create='echo "live at $URL/preview"', environment={"URL": preview.url})

pulumi.export("url", preview.url)
pulumi.export("announcement", announcement.stdout)
