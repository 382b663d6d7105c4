"""Checks the files in deploy/ with offline validators, each of which must also reject a broken copy."""

import json
import re
from pathlib import Path

import pytest
import yaml

from havana.config.settings import load_config
from tests.commands import ROOT, run_command

pytestmark = pytest.mark.slow

DEPLOY = ROOT / "deploy"
MANIFESTS = sorted(DEPLOY.glob("kubernetes/**/*.yaml"))
SCRIPTS = sorted([*DEPLOY.glob("*.sh"), *DEPLOY.glob("slurm/*")])
KUBERNETES = ".venv-validators/bin/kubernetes-validate --strict"
SHELLCHECK = ".tools/shellcheck/bin/shellcheck"
DOCKERFILE = ".tools/dockerfile-utils/node_modules/.bin/dockerfile-utils lint --json"


def run_validator(validator, path, status=0):
    if not (ROOT / validator.split()[0]).exists():
        pytest.skip("needs `make deploy-tools`")
    return run_command(f"{validator} '{path}'", status=status).stdout


def read_resources():
    resources = [resource for path in MANIFESTS for resource in yaml.safe_load_all(path.read_text())]
    return {(resource["kind"], resource["metadata"]["name"]): resource for resource in resources}


def get_environment(job):
    return {entry["name"]: entry.get("value") for entry in job["template"]["spec"]["containers"][0]["env"]}


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
def test_manifests_match_the_schemas(path):
    # A kind that the validator does not know is only a warning.
    assert run_validator(KUBERNETES, path).count("passed for resource") == len(
        list(yaml.safe_load_all(path.read_text()))
    )


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_scripts_pass_shellcheck(path):
    run_validator(SHELLCHECK, path)


def test_dockerfile_has_no_error_or_warning():
    assert json.loads(run_validator(DOCKERFILE, DEPLOY / "Dockerfile")) == []


@pytest.mark.parametrize(
    ("validator", "name", "original", "replacement", "expected_message"),
    [
        (KUBERNETES, "kubernetes/cronjob.yaml", "runAsNonRoot", "runAsNotRoot", "runAsNotRoot"),
        (SHELLCHECK, "step.sh", '"$run/views"', "$run/views", "SC2086"),
        (DOCKERFILE, "Dockerfile", "--chown", "--owner", "Unknown flag: owner"),
    ],
    ids=["kubernetes", "shell", "dockerfile"],
)
def test_validators_reject_a_broken_file(tmp_path, validator, name, original, replacement, expected_message):
    broken = tmp_path / Path(name).name
    broken.write_text((DEPLOY / name).read_text().replace(original, replacement))
    assert expected_message in run_validator(validator, broken, status=1)


def test_config_map_files_are_valid(tmp_path):
    for name, text in read_resources()["ConfigMap", "havana-files"]["data"].items():
        (tmp_path / name).write_text(text)
    load_config(tmp_path / "config.yaml")
    assert "passed for resource pod" in run_validator(KUBERNETES, tmp_path / "executor.yaml")


def test_spark_flags_refer_only_to_earlier_variables():
    """Kubernetes leaves any other $(NAME) unexpanded."""
    values = get_environment(read_resources()["CronJob", "havana"]["spec"]["jobTemplate"]["spec"])
    earlier_names = list(values)[: list(values).index("HAVANA_SPARK_FLAGS")]
    assert set() < set(re.findall(r"\$\((\w+)\)", values["HAVANA_SPARK_FLAGS"])) <= set(earlier_names)


def test_rendezvous_endpoint_matches_the_job_and_the_service():
    job, service = (read_resources()[kind, "havana-train"]["spec"] for kind in ("Job", "Service"))
    assert job["completions"] == job["parallelism"] == int(get_environment(job)["PET_NNODES"])
    assert list(service["selector"].values()) == [job["template"]["spec"]["subdomain"]] == ["havana-train"]
    assert get_environment(job)["PET_RDZV_ENDPOINT"].startswith("havana-train-0.havana-train:")


def test_pods_have_a_service_account_and_a_grace_period_above_the_shutdown_timeout():
    resources = read_resources()
    jobs = resources["CronJob", "havana"]["spec"]["jobTemplate"]["spec"], resources["Job", "havana-train"]["spec"]
    pods = [job["template"]["spec"] for job in jobs]
    executor = yaml.safe_load(resources["ConfigMap", "havana-files"]["data"]["executor.yaml"])["spec"]
    assert all(("ServiceAccount", pod["serviceAccountName"]) in resources for pod in [*pods, executor])
    shutdown_timeout_s = int(resources["ConfigMap", "havana"]["data"]["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"])
    assert all(30 < shutdown_timeout_s < pod["terminationGracePeriodSeconds"] for pod in pods)
