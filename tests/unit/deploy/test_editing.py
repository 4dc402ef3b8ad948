"""`recover` and `rebind` lose no state and stop no run. Pulumi's CLI is real, and no cluster is needed."""

import errno
import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from bench.tools import conda
from bordure.deploy.state import RELEASE
from bordure.plan.metadata import digest

from .backends import FakeCloud, Stack, document, kill_unreaped, resource, step

IDENTITY = step("identity", "ClusterIdentity", "old") | {"id": "1"}
GATE = step("gate/web", "AppRoutes") | {"id": "2"}
CILIUM = resource(RELEASE, "cilium", "CiliumRelease", id="3")
NEWER = resource("test:index:Note", "newer", custom=False)
KILLED = ([IDENTITY, GATE], [("updating", GATE)])
NO_PROCESS = 2**22 + 1
REFUSED = (1, "run-under-way")


@pytest.fixture
def new_stack(tmp_path, monkeypatch):
    """Before `pulumi stack init`."""
    programs = conda.programs()
    for name in [name for name in os.environ if name.startswith("PULUMI_")]:
        monkeypatch.delenv(name)
    stack = Stack(tmp_path)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PULUMI_BACKEND_URL", f"file://{stack.backend}")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "")
    monkeypatch.setenv("PULUMI_SKIP_UPDATE_CHECK", "true")
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")
    monkeypatch.setattr("bordure.cli.recover.ApiClient", lambda context: stack.cluster)
    return stack


@pytest.fixture
def stack(new_stack):
    new_stack.pulumi("stack", "init")
    new_stack.put(*KILLED)
    return new_stack


@pytest.fixture(params=["recover", "rebind"])
def command(request, new_stack):
    """Each, with a cluster on which it has work to do."""
    new_stack.cluster.uid = "new" if request.param == "rebind" else "old"
    return request.param


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen once, just before or just after bordure first gives Pulumi this word."""

    def arrange(action, *, before=None, after=None):
        real, waiting = subprocess.run, [action]

        def run(argv, **options):
            if before in argv and waiting:
                waiting.pop()()
            result = real(argv, **options)
            if after in argv and waiting:
                waiting.pop()()
            return result

        monkeypatch.setattr(subprocess, "run", run)

    return arrange


def test_a_sound_stack_is_not_written(stack):
    stack.put([IDENTITY, GATE])
    before = stack.files()
    report = stack.report("recover")
    assert (report["verdict"], report["done"]) == ((0,), [])
    assert stack.files() == before


def test_a_state_that_changes_after_the_read_is_kept(stack, command, meanwhile):
    stack.cluster.set_release("pending-install")
    meanwhile(lambda: stack.put([IDENTITY, GATE, NEWER]), after="export")
    verdict = stack.report(command)["verdict"]
    assert stack.names() == ["identity", "gate/web", "newer"]
    assert (verdict, stack.cluster.patches) == (REFUSED, [])


def test_the_state_is_read_after_the_unlock(stack, command, monkeypatch):
    lock, unlink = stack.lock(NO_PROCESS), Path.unlink

    def last_write_then_unlink(path, **options):
        if path == lock:
            stack.put([IDENTITY, GATE, NEWER], [("updating", GATE)])
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", last_write_then_unlink)
    report = stack.report(command)
    assert report["verdict"] == (0,)
    assert "newer" in stack.names()
    assert NEWER["urn"] in Path(report["stateCopy"]["file"]).read_text()


def test_a_run_that_starts_before_the_import_keeps_its_lock(stack, command, meanwhile):
    stack.cluster.set_release("pending-install")
    before = stack.export()
    meanwhile(lambda: stack.lock(1, "elsewhere"), before="import")
    assert stack.report(command)["verdict"] == REFUSED
    assert (stack.export(), len(stack.locks()), stack.cluster.patches) == (before, 1, [])


def test_a_run_that_starts_after_the_read_keeps_its_helm_release(stack, meanwhile):
    stack.put([IDENTITY])
    stack.cluster.set_release("pending-install")
    meanwhile(lambda: stack.lock(1, "elsewhere"), after="export")
    assert stack.report("recover")["verdict"] == REFUSED
    assert (len(stack.locks()), stack.cluster.patches) == (1, [])


def test_only_the_lock_that_was_judged_is_removed(stack, monkeypatch):
    stack.lock(NO_PROCESS)
    kill, started = os.kill, []

    def judge_then_start(pid, number):
        started.append(stack.lock(1, "elsewhere"))
        kill(pid, number)

    monkeypatch.setattr(os, "kill", judge_then_start)
    assert stack.report("recover")["verdict"] == REFUSED
    assert stack.locks() == started


@pytest.mark.parametrize("query", ["", "?prefix=inner/"], ids=["folder", "as a bucket"])
def test_a_live_run_is_left_to_finish(new_stack, monkeypatch, query):
    monkeypatch.setenv("PULUMI_BACKEND_URL", f"file://{new_stack.backend}{query}")
    new_stack.pulumi("stack", "init")
    with new_stack.running() as run:
        locks = new_stack.locks()
        for argv in (["recover", "--unlock"], ["rebind"], ["recover", "--dry-run"]):
            assert new_stack.report(*argv)["verdict"] == REFUSED
        assert new_stack.locks() == locks != []
        (new_stack.folder / "go").touch()
        assert run.wait(60) == 0
    assert "newer" in new_stack.names()


@pytest.mark.parametrize("layout", ["present", "old", "relative and compressed"])
def test_up_goes_on_after_a_kill(new_stack, layout, monkeypatch):
    if layout == "old":
        monkeypatch.setenv("PULUMI_DIY_BACKEND_LEGACY_LAYOUT", "true")
    elif layout != "present":
        monkeypatch.setenv("PULUMI_BACKEND_URL", "file://../backend")
        monkeypatch.setenv("PULUMI_DIY_BACKEND_GZIP", "true")
    new_stack.pulumi("stack", "init")
    with new_stack.running() as run:
        kill_unreaped(run)
        report = new_stack.report("recover")
    assert (report["verdict"], report["done"][:1], new_stack.locks()) == ((0,), ["removed the stack's lock"], [])
    (new_stack.folder / "go").touch()
    new_stack.pulumi("up", "--yes", "--skip-preview")


@pytest.mark.parametrize("holder", ["another machine", "another program", "unreadable"])
def test_a_lock_whose_run_cannot_be_seen_is_removed_only_on_the_users_word(stack, command, holder):
    lock = stack.lock(NO_PROCESS, "elsewhere") if holder == "another machine" else stack.lock(os.getpid())
    if holder == "unreadable":
        lock.write_text("")
    before = stack.files()
    refusal = stack.report(command)
    assert (refusal["verdict"], "--unlock" in refusal["findings"][0]["fix"]) == (REFUSED, True)
    assert stack.report(command, "--unlock", "--dry-run")["wouldDo"][0].startswith("remove the stack's lock, held by ")
    assert stack.files() == before
    assert (stack.report(command, "--unlock")["verdict"], stack.locks()) == ((0,), [])


def test_the_helm_release_of_a_namesake_is_not_marked(stack):
    stack.cluster.set_release("pending-install")
    entry = {"project": "shop", "stack": "banc", "parts": ["the Helm release of cilium"]}
    stack.cluster.claims = {"theirs": json.dumps(entry)}
    assert (stack.report("recover")["verdict"], stack.cluster.patches) == ((1, "cluster-claimed"), [])
    stack.cluster.claims = {digest(IDENTITY["id"]): json.dumps(entry)}
    assert (stack.report("recover")["verdict"], stack.cluster.patches) == ((0,), ["failed"])


def test_the_printed_command_puts_the_state_back(stack, command):
    before = stack.export()
    said = stack.bordure(command).stdout
    assert stack.export()["deployment"]["resources"] != before["deployment"]["resources"]
    (copy,) = stack.folder.glob(".bordure/state-copies/*.json")
    assert str(copy) in said
    assert (json.loads(copy.read_text()), stat.S_IMODE(copy.stat().st_mode)) == (before, 0o600)
    subprocess.run(shlex.split(said.partition("To put it back: ")[2].splitlines()[0]), cwd=stack.root, check=True)
    assert stack.export()["deployment"]["resources"] == before["deployment"]["resources"]


def test_copies_are_ignored_by_git_and_never_replaced(stack):
    first = Path(stack.report("recover")["stateCopy"]["file"])
    content = first.read_bytes()
    stack.put([IDENTITY, GATE, NEWER], [("updating", GATE)])
    second = Path(stack.report("recover")["stateCopy"]["file"])
    assert content == first.read_bytes() != second.read_bytes()
    subprocess.run(["git", "init", "--quiet"], cwd=stack.folder, check=True)
    assert b".bordure" not in subprocess.check_output(["git", "status", "--short", "-uall"], cwd=stack.folder)


def test_secrets_stay_encrypted_in_the_copy_and_survive(new_stack):
    new_stack.pulumi("stack", "init")
    program = "import pulumi\npulumi.export('key', pulumi.Output.secret('hunter2'))"
    (new_stack.folder / "__main__.py").write_text(program)
    new_stack.pulumi("up", "--yes", "--skip-preview")
    state = new_stack.export()
    state["deployment"]["resources"].append(IDENTITY)
    new_stack.pulumi("stack", "import", text=json.dumps(state))
    new_stack.cluster.uid = "new"
    copy = Path(new_stack.report("rebind")["stateCopy"]["file"]).read_text()
    assert "ciphertext" in copy and "hunter2" not in copy
    assert new_stack.pulumi("stack", "output", "key", "--show-secrets") == "hunter2\n"


@pytest.mark.parametrize("obstacle", ["a file in the way", "a full disk"])
def test_without_a_copy_nothing_is_written(stack, command, obstacle, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if obstacle == "a full disk":
        monkeypatch.setattr(os, "fsync", full)
    else:
        (stack.folder / ".bordure").touch()
    stack.cluster.set_release("pending-install")
    before = stack.file.read_bytes()
    assert stack.report(command)["verdict"] == (2, "unwritable-file")
    assert (stack.file.read_bytes(), stack.cluster.patches) == (before, [])
    assert list(stack.folder.glob(".bordure/**/*.json")) == []


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(stack, command):
    stack.put([IDENTITY, GATE, CILIUM], [("updating", GATE)])
    stack.cluster.set_release("pending-upgrade")
    stack.lock(NO_PROCESS)
    Path(f"{stack.file}.attrs").write_text("")
    before = stack.files()

    dry, said = stack.report(command, "--dry-run"), stack.bordure(command, "--dry-run").stdout
    assert (stack.files(), stack.cluster.patches) == (before, [])
    assert (dry["verdict"], dry["done"], dry["stateCopy"]) == ((0,), [], None)
    assert said.startswith("would remove the stack's lock\nwould remove the empty .attrs file")

    real = stack.report(command)
    assert (real["verdict"], real["wouldDo"], stack.locks()) == ((0,), [], [])
    assert [line.partition(" ")[2] for line in real["done"]] == [line.partition(" ")[2] for line in dry["wouldDo"]]
    assert stack.cluster.patches == (["failed"] if command == "recover" else [])
    repeated = ["initErrors" in each for each in stack.export()["deployment"]["resources"]]
    assert repeated == ([False, True, True] if command == "recover" else [False, False])


def test_the_side_files_of_a_live_run_and_of_another_project_stay(stack, tmp_path):
    ours, theirs = Path(f"{stack.file}.attrs"), stack.file.parent.with_name("shop") / "banc.json.attrs"
    theirs.parent.mkdir()
    for file in (ours, theirs):
        file.write_text("")
    (named_pulumi := tmp_path / "pulumi").symlink_to(shutil.which("cat"))
    with subprocess.Popen([named_pulumi], stdin=subprocess.PIPE) as run:
        lock = stack.lock(run.pid)
        assert (stack.report("recover")["verdict"], ours.read_text()) == (REFUSED, "")
    lock.unlink()
    other_lock = stack.lock(NO_PROCESS, folder="organization/shop/banc")
    assert (stack.report("recover")["verdict"], theirs.exists(), stack.locks()) == ((0,), True, [other_lock])


def test_a_helm_release_that_moves_on_is_not_marked(stack, meanwhile):
    stack.cluster.set_release("pending-install")
    meanwhile(lambda: stack.cluster.set_release("deployed"), after="import")
    assert (stack.report("recover")["verdict"], stack.cluster.patches) == (REFUSED, [])


def test_a_failure_halfway_tells_what_was_done_and_what_is_left(stack):
    """The refresh fails, since the resource has no provider."""
    stack.put([IDENTITY, GATE], [("deleting", GATE), ("creating", resource("dns:index:Record", "web"))])
    report = stack.report("recover")
    assert report["verdict"] == (2, "resource-in-doubt", "pulumi-failed")
    assert "cleared the unfinished operation: deleting gate/web" in report["done"]
    assert Path(report["stateCopy"]["file"]).exists()
    assert f"--target={GATE['urn']}" in report["findings"][1]["fix"]


def test_an_interrupt_still_names_the_copy(stack, meanwhile):
    meanwhile(lambda: signal.default_int_handler(signal.SIGINT, None), after="import")
    result = stack.bordure("recover", "--format", "json")
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert "To put it back: pulumi stack import" in result.stderr


def test_unfinished_components_are_cleared(stack):
    stack.put([IDENTITY], [("creating", NEWER)])
    assert stack.report("recover")["done"] == ["cleared the unfinished operations of components"]
    assert "pending_operations" not in stack.export()["deployment"]


def test_a_stack_that_does_not_exist(new_stack, command):
    assert new_stack.report(command)["verdict"] == (2, "pulumi-failed")


@pytest.fixture
def bucket(new_stack, monkeypatch):
    """With a prefix, a folder is treated as a bucket is. Pulumi has the same code for both."""
    monkeypatch.setenv("PULUMI_BACKEND_URL", f"file://{new_stack.backend}?prefix=inner/")
    new_stack.pulumi("stack", "init")
    return new_stack


def test_a_hidden_lock_is_removed_only_on_the_users_word(bucket, command):
    bucket.put(*KILLED)
    lock, before = bucket.lock(1, "elsewhere"), bucket.export()
    refusal = bucket.report(command)
    assert (refusal["verdict"], "ada@elsewhere" in refusal["findings"][0]["message"]) == (REFUSED, True)
    assert (bucket.export(), bucket.locks()) == (before, [lock])
    files = bucket.files()
    assert (bucket.report(command, "--unlock", "--dry-run")["verdict"], bucket.files()) == ((0,), files)
    assert (bucket.report(command, "--unlock")["verdict"], bucket.locks()) == ((0,), [])
    assert "pending_operations" not in bucket.export()["deployment"]


def test_a_hidden_lock_keeps_its_helm_release(bucket):
    bucket.put([IDENTITY])
    lock = bucket.lock(1, "elsewhere")
    assert bucket.report("recover")["verdict"] == (0, "run-killed")
    bucket.cluster.set_release("pending-install")
    assert (bucket.report("recover")["verdict"], bucket.cluster.patches) == (REFUSED, [])
    lock.unlink()
    assert (bucket.report("recover")["verdict"], bucket.cluster.patches) == ((0,), ["failed"])


@pytest.fixture
def cloud(new_stack, monkeypatch):
    with FakeCloud(document(*KILLED)) as server:
        monkeypatch.setenv("PULUMI_BACKEND_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PULUMI_ACCESS_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server


def test_an_update_in_the_cloud_is_cancelled_only_on_the_users_word(new_stack, cloud, command):
    cloud.is_updating = True
    assert new_stack.report(command)["verdict"] == REFUSED
    assert new_stack.report(command, "--unlock", "--dry-run")["verdict"] == (0,)
    assert cloud.writes == []
    assert (new_stack.report(command, "--unlock")["verdict"], cloud.writes) == ((0,), ["cancel", "import"])


def test_an_idle_stack_in_the_cloud_is_written_once(new_stack, cloud):
    assert (new_stack.report("recover")["verdict"], cloud.writes) == ((0,), ["import"])


def test_an_update_that_starts_in_the_cloud_is_not_cancelled(new_stack, cloud, meanwhile):
    meanwhile(lambda: setattr(cloud, "is_updating", True), before="import")
    assert (new_stack.report("recover")["verdict"], cloud.is_updating) == (REFUSED, True)
