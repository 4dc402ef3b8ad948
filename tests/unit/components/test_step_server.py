"""The way from a Command to the program and back. A made-up runner stands in for the steps."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import select, sys, time, types
from pathlib import Path
from bordure.cluster import waiting
from bordure.deploy import runner
from bordure.findings import Code, FindingsError, error
from bordure.plan import steps
from pulumi_bordure import _run, _steps, stack_config

def run(cluster, options, given):
    kind, step = given
    waiting.say(f"{kind} in {options.context}")
    while kind == "Wait" and not Path(step).exists():
        time.sleep(0.01)
    if kind == "Fail":
        raise FindingsError(error(Code.NO_ANSWER, step, "Fix it."))
    if kind == "Panic":
        raise BaseException(step)
    return {"Echo": step, "Wait": "done"}[kind]

for kind in ("Echo", "Wait", "Fail", "Panic"):
    steps.KINDS[kind] = types.SimpleNamespace(model_validate_json=lambda step, kind=kind: (kind, step))
runner.run = run
this_run = type("Run", (), {"is_live": "preview" not in sys.argv, "folder": Path()})()
_run.current = lambda: this_run
stack_config._tune_process(this_run)
served = _steps.Steps("test", steps.StepOptions(context="é"), lambda *_: None, str, Path())
served.held["team"] = [("Wait", "go"), ("Echo", "done")]
served.start()
print(served.launcher, flush=True)
while not select.select([sys.stdin], [], [], 0.1)[0]:  # A read would miss a signal that came just before it.
    pass
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **PIPES) as process:
        assert process.stdout.readline() == ".bordure/steps/test\n"
        yield process
        process.kill()


def start(kind):
    return subprocess.Popen(["sh", ".bordure/steps/test", kind], **PIPES)


def step(kind, text):
    with start(kind) as client:
        return *client.communicate(text, 60), client.returncode


def waiting_step():
    client = start("Wait")
    client.stdin.write("go")
    client.stdin.close()
    assert client.stderr.readline() == "Wait in é\n", "progress comes before the end"
    return client


def test_a_step_gives_its_result_its_findings_or_its_crash(program):
    text = "ü\n" * 200_000
    assert step("Echo", text) == (text, "Echo in é\n", 0)
    result, said, code = step("Fail", "nothing comes")
    assert (said, code) == ("Fail in é\n", 1) and "error[no-answer]: nothing comes" in result
    for kind, name in (("Other", "KeyError"), ("Panic", "BaseException")):
        result, said, code = step(kind, "")
        assert code == 2 and "error[internal-error]" in result and name in result


def test_a_waiting_step_holds_up_no_other_and_outlasts_the_programs_end(program):
    with waiting_step() as client:
        assert step("Echo", "a") == ("a", "Echo in é\n", 0)
        program.stdin.close()
        with pytest.raises(subprocess.TimeoutExpired):
            program.wait(1)
        Path("go").touch()
        assert (client.stdout.read(), client.wait(60), program.wait(60)) == ("done", 0, 0)


def test_the_steps_of_one_command_run_side_by_side(program):
    with start("Echo") as client:
        client.stdin.write("team")
        client.stdin.close()
        assert {client.stderr.readline(), client.stderr.readline()} == {"Wait in é\n", "Echo in é\n"}
        Path("go").touch()
        assert (client.stdout.read(), client.wait(60)) == ("donedone", 0)


def test_a_step_that_pulumi_ended_does_not_hold_the_program(program):
    with waiting_step() as client:
        client.kill()
    program.stdin.close()
    assert program.wait(60) == 0


def test_a_step_fails_without_the_program(program):
    with waiting_step() as client:
        program.kill()
        assert "program ended" in client.stderr.read() and client.wait(60) == 2
    assert step("Echo", "a")[2] == 2


def test_an_interrupted_program_leaves_no_traceback_and_no_socket(program):
    assert list(Path().glob("bordure-*/steps"))
    program.send_signal(signal.SIGINT)
    assert (program.wait(60), program.stderr.read()) == (-signal.SIGINT, "")
    assert not list(Path().glob("bordure-*"))


def test_a_preview_leaves_a_running_up_alone(program):
    subprocess.run([sys.executable, "-c", PROGRAM, "preview"], input=b"", check=True)
    assert step("Echo", "a")[0] == "a"
