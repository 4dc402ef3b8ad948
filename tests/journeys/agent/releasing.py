"""One app with a Deployment that is released again and again, while users ask for a path that no gate knows."""

from bench.addresses import NODES
from bench.projects import minimal_config, workload
from tests.traffic import no_request_lost, steady_traffic

SHOP = "shop.banc.test"
CART = f"{SHOP}/cart"
BROKEN = {"FAIL_STATUS": 500}
BROKEN_FOR_USERS = BROKEN | {"FAIL_PATH": "/cart"}


def version(message, name="web", *, is_graceful=False, **env):
    """Unless it is graceful, its pod exits at SIGTERM, and counts as ready before it listens."""
    deployment, service = workload(name, env={"PODINFO_UI_MESSAGE": message, "STOP_SECONDS": 0, **env})
    if is_graceful:
        ready = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
        container(deployment).update(lifecycle={"preStop": {"sleep": {"seconds": 5}}}, readinessProbe=ready)
    return [deployment, service]


def container(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]


def declare(project, objects, timeout=60, more=(), metrics=True, **app):
    web = {"team": "shop", "hosts": [SHOP], "manifests": [project.write("web.yaml", objects)]}
    web |= {} if "rules" in app else {"to": "web:8080"}
    teams = {"shop": {"hosts": [SHOP], "deployers": [{"group": "shop"}], "metrics": metrics}}
    project.configure(minimal_config(teams=teams, apps={"web": web | app, **dict(more)}, gate={"timeout": timeout}))
    return project


def unnoticed(edge, **options):
    return no_request_lost(edge, NODES.values(), CART, **options)


def loaded(edge, *others, **options):
    return steady_traffic(edge, NODES.values(), CART, *others, **options)


def recorded(edge, kind, name="web"):
    (found,) = (each for each in edge.state() if each["urn"].endswith(f"{kind}::shop/{name}"))
    return found["inputs"]


def message_of(deployment):
    return container(deployment)["env"][0]["value"]
