"""The batch script on a private Slurm cluster."""

import getpass
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

from tests.cluster.deploy.conftest import (
    KEY,
    STEPS,
    get_published_directory,
    read_json,
    read_steps,
)
from tests.commands import find_free_ports, run_command, wait_until

pytestmark = pytest.mark.slow

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
# A requeued job waits until its credential has expired.
AuthInfo=socket={directory}/munge.socket,cred_expire=10
StateSaveLocation={directory}
SlurmdSpoolDir={directory}/%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=4000
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=yes
"""


class Slurm:
    def __init__(self, conf):
        self.variables = {"SLURM_CONF": str(conf)}

    def run_client(self, line, **environment):
        return run_command(line, **self.variables, **environment).stdout.strip()

    def submit_job(self, environment, log, flags):
        resource_flags = "--gres=none --cpus-per-task=2 --mem=1G"
        return self.run_client(
            f"sbatch --parsable {resource_flags} {flags} --output='{log}' deploy/slurm/havana.sbatch", **environment
        )

    def is_queued(self, job):
        return bool(self.run_client(f"squeue --noheader --jobs={job}"))

    def wait_for_job(self, job):
        """Wait until `job` ends, and return its state, exit code and requeue count."""
        wait_until(lambda: not self.is_queued(job), 600)
        fields = dict(word.partition("=")[::2] for word in self.run_client(f"scontrol show job {job}").split())
        return fields["JobState"], int(fields["ExitCode"].split(":")[0]), int(fields["Restarts"])


@pytest.fixture(scope="module")
def slurm():
    """A private Slurm cluster on the loopback interface, with two nodes that are both this machine."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = {name: shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
    if not all(programs.values()):
        pytest.skip("needs Slurm: apt install slurm-wlm munge")
    if os.geteuid():
        pytest.skip("slurmd needs root")
    with TemporaryDirectory() as name, ExitStack() as daemons:
        directory = Path(name)
        directory.chmod(0o755)  # munged requires a world-accessible socket
        ports, slurm = find_free_ports(3), Slurm(directory / "slurm.conf")
        (directory / "slurm.conf").write_text(
            SLURM_CONF.format(directory=directory, ports=ports, user=getpass.getuser())
        )
        (directory / "munge.key").touch(0o600)
        (directory / "munge.key").write_bytes(os.urandom(128))

        def start_daemon(program, *flags):
            daemon = subprocess.Popen([programs[program], *flags], env=os.environ | slurm.variables)
            daemons.enter_context(daemon)
            daemons.callback(daemon.terminate)

        files = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start_daemon("munged", "--foreground", f"--socket={directory}/munge.socket", *files)
        wait_until((directory / "munge.socket").exists, 30)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D", "-N", "one")
        start_daemon("slurmd", "-D", "-N", "two")
        wait_until(lambda: slurm.run_client("sinfo --noheader --format='%D %t' || true") == "2 idle", 60)
        yield slurm
        slurm.run_client("scancel --name=havana")
        wait_until(lambda: not slurm.run_client("squeue --noheader"), 60)


@pytest.mark.parametrize("nodes", [1, 2])
def test_slurm_resumes_after_a_requeue_publishes_and_skips_unchanged_input(
    slurm, environment, sample_file, tmp_path, nodes
):
    shutil.copy(sample_file, environment["HAVANA_INPUT"])
    log, root = tmp_path / "log", Path(environment["HAVANA_ROOT"])
    ranks = {"PET_NPROC_PER_NODE": str(2 // nodes), "OMP_NUM_THREADS": "1"}  # both nodes have the same cores
    job = slurm.submit_job(environment | ranks, log, f"--nodes={nodes}")
    wait_until(
        lambda: any(root.glob("runs/*/model/.model.checkpoints/*/member-0.safetensors")) or not slurm.is_queued(job)
    )
    slurm.run_client(f"scancel --batch --signal=USR1 {job} || true")  # as before the time limit
    assert slurm.wait_for_job(job) == ("COMPLETED", 0, 1), log.read_text()
    (step, member), *_ = re.findall(r"Saved step (\d+) of member-(\d+)", log.read_text())
    assert int(member) > 0 and f"resumed at step {step}\n" in log.read_text()
    assert KEY not in log.read_text()
    predictions = pd.read_parquet(get_published_directory(environment) / "predictions.parquet")
    assert sorted(predictions.venue_id) == sorted(set(pd.read_csv(sample_file).venue_id))

    assert slurm.wait_for_job(slurm.submit_job(environment, log, f"--nodes={nodes}")) == ("COMPLETED", 0, 0)
    assert read_json(environment, "summary.json")["status"] == "unchanged"


def test_slurm_saves_and_requeues_before_the_time_limit_up_to_max_requeues(slurm, stub_environment, tmp_path):
    # With a limit of three minutes, the script's warning is due at once.
    job = slurm.submit_job(
        stub_environment | {"TRAIN": "slow", "HAVANA_MAX_REQUEUES": "1"}, tmp_path / "log", "--nodes=1 --time=3"
    )
    assert slurm.wait_for_job(job) == ("FAILED", 143, 1), (tmp_path / "log").read_text()
    assert read_steps(stub_environment)[-4:] == ["plan", "build", "train", "saved"]


@pytest.mark.parametrize(("step", "status"), [("build", 2), ("publish", 3)])
def test_slurm_job_fails_with_the_exit_code_of_the_step(slurm, stub_environment, tmp_path, step, status):
    job = slurm.submit_job(stub_environment | {step.upper(): str(status)}, tmp_path / "log", "--nodes=1")
    assert slurm.wait_for_job(job) == ("FAILED", status, 0), (tmp_path / "log").read_text()
    assert read_steps(stub_environment) == STEPS[: STEPS.index(step) + 1] + ["fail"] * (step in STEPS[1:4])
