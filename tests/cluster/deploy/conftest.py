"""The environment of deploy/step.sh, and stubs of HAVANA's commands that simulate failures."""

import json
import sys
from pathlib import Path

import pytest

STEPS = ["plan", "build", "train", "predict", "publish"]
KEY = "a key that no log may hold"
SHELL_UNSAFE_NAME = "Ann's $(input); all of it"  # breaks any command line that does not quote it

# Records each call. The variable named after the step holds its exit code, or `slow` to wait for SIGTERM.
STUB_SCRIPT = """
import json, os, signal, sys, time

def record_call(*fields):
    with open(os.environ["CALLS"], "a") as file:
        print(json.dumps(fields), file=file)

name, *arguments = sys.argv
step = {"havana": arguments[0], "spark-submit": "build"}.get(os.path.basename(name))
step = step or ("predict" if "predict" in arguments else "train")
outcome = os.environ.get(step.upper(), "0")
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
record_call(step, *arguments)
if outcome == "slow":
    signal.sigtimedwait([signal.SIGTERM], 200) or sys.exit(1)
    time.sleep(1)
    record_call("saved")
    sys.exit(143)
print(os.environ["HAVANA_ROOT"] + "/runs/1" if step == "plan" else "step output", flush=True)
print("a message after the result", file=sys.stderr)
sys.exit(int(outcome))
"""


@pytest.fixture
def environment(tmp_path):
    """The environment of a schedule with a small model, before there is any input."""
    (tmp_path / SHELL_UNSAFE_NAME).mkdir()
    (tmp_path / "small.yaml").write_text("havana_plus: {folds: 6, members: 6, max_steps: 60}")  # two stacks
    return {
        "HAVANA_INPUT": str(tmp_path / SHELL_UNSAFE_NAME),
        "HAVANA_ROOT": str(tmp_path / "the root"),
        "HAVANA_CONFIG": str(tmp_path / "small.yaml"),
        "HAVANA_KEY": KEY,
        "HAVANA_VENV": sys.prefix,
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def stub_environment(environment, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("havana", "spark-submit", "torchrun"):
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable}{STUB_SCRIPT}")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "calls").touch()
    return environment | {"HAVANA_VENV": str(tmp_path), "CALLS": str(tmp_path / "calls")}


def read_calls(stub_environment):
    return [json.loads(line) for line in Path(stub_environment["CALLS"]).read_text().splitlines()]


def read_steps(stub_environment):
    return [call[0] for call in read_calls(stub_environment)]


def read_json(environment, name):
    return json.loads(Path(environment["HAVANA_ROOT"], name).read_text())


def get_published_directory(environment):
    return Path(environment["HAVANA_ROOT"], read_json(environment, "current.json")["run"])
