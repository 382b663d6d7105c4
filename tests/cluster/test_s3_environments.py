"""S3 as real accounts have it: outages, policies on a prefix, other regions and endpoints, and private authorities."""

import json
import ssl

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from havana.data.views import Views
from havana.spark.submit import C1_ONLY_JVM_OPTION
from havana.storage.paths import list_files_recursively, parse_path
from havana.storage.s3 import get_executor_s3_options
from tests.cluster.s3_proxy import DENIED, DROPPED, INTERNAL_ERROR, UNAVAILABLE, start_proxy
from tests.commands import ROOT, run_command

JOB = ROOT / "spark_jobs" / "build_views.py"
VARIABLES = {"AWS_MAX_ATTEMPTS": "1", "SPARK_SUBMIT_OPTS": C1_ONLY_JVM_OPTION}
NO_JVM_RETRIES = " ".join(
    f"--conf spark.hadoop.fs.s3a.{key}=1" for key in ("attempts.maximum", "retry.limit", "retry.throttle.limit")
)


@pytest.fixture
def key_prefix(s3_server, sample_file, tmp_path):
    """The key of a directory whose subdirectory `in` has two partitions of check-ins."""
    header, *rows = sample_file.read_text().splitlines(keepends=True)
    for index, part in enumerate("ab"):
        path = parse_path(f"s3://tests/{tmp_path.name}/in/{part}/checkins.csv")
        path.write_bytes("".join([header, *rows[index:2000:2]]).encode())
    return tmp_path.name


@pytest.fixture
def tls_context(tmp_path):
    """A server's context with a self-signed certificate, which is `ca.pem` in `tmp_path`."""
    subject = "-subj /CN=tests -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    run_command(f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem {subject}", tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return context


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "suffix"), [(UNAVAILABLE, "root/"), (DROPPED, "current.json"), (INTERNAL_ERROR, "in/b/")]
)
def test_outage_is_retryable_and_omits_no_partition(s3_proxy, key_prefix, fault, suffix):
    s3_proxy.choose_fault = lambda request: request.key.endswith(suffix) and fault
    line = f"havana plan 's3://tests/{key_prefix}/in/*/*.csv' --root s3://tests/{key_prefix}/root"
    stderr = run_command(line, status=75, AWS_ENDPOINT_URL=s3_proxy.url, **VARIABLES).stderr
    assert "Run the same command again" in stderr and stderr.count("\n") == 1


@pytest.mark.long
def test_policy_on_the_prefixes_suffices(s3_proxy, key_prefix):
    s3_proxy.choose_fault = lambda request: not request.key.startswith((f"{key_prefix}/in/", "allowed/")) and DENIED
    line = f"havana plan s3://tests/{key_prefix}/in --root s3://tests/allowed"
    assert run_command(line, AWS_ENDPOINT_URL=s3_proxy.url).stdout.startswith("s3://tests/allowed/runs/0001-")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "is_from_jvm", "status"),
    [(UNAVAILABLE, True, 75), (DROPPED, True, 75), (DENIED, True, 2), (INTERNAL_ERROR, False, 75)],
)
def test_failed_read_is_not_reported_as_a_damaged_file(s3_proxy, key_prefix, fault, is_from_jvm, status):
    s3_proxy.choose_fault = lambda request: (
        request[:3] == ("GET", f"{key_prefix}/in/b/checkins.csv", is_from_jvm) and fault
    )
    variables = VARIABLES | {
        "HAVANA_INPUT": f"s3://tests/{key_prefix}/in",
        "HAVANA_ROOT": f"s3://tests/{key_prefix}/root",
    }
    variables |= {"AWS_ENDPOINT_URL": s3_proxy.url, "HAVANA_SPARK_FLAGS": NO_JVM_RETRIES}
    assert "damaged" not in run_command("deploy/step.sh all", status=status, **variables).stderr
    summary = json.loads(parse_path(f"s3://tests/{key_prefix}/root/summary.json").read_bytes())
    assert (summary["status"], summary["step"]) == ("failed", "build")
    assert "checkins.csv" not in summary["reason"]


@pytest.mark.slow
def test_region_and_ca_bundle_reach_the_executors(standalone, s3_server, key_prefix, tls_context, tmp_path):
    line = f"spark-submit {standalone.flags} {JOB} --input s3://tests/{key_prefix}/in --output s3://tests/{key_prefix}/views"
    with start_proxy(s3_server["AWS_ENDPOINT_URL"], tls_context) as proxy:
        proxy.choose_fault = lambda request: request.key and not request.key.startswith(f"{key_prefix}/") and DENIED
        variables = VARIABLES | {"AWS_ENDPOINT_URL": proxy.url, "AWS_REGION": "eu-north-1"}
        assert "AWS_CA_BUNDLE" in run_command(line, tmp_path, 2, **variables).stderr
        run_command(line, tmp_path, **variables, AWS_CA_BUNDLE=str(tmp_path / "ca.pem"))
    executor_logs = [path.read_text() for path in tmp_path.glob("worker-*/app*/*/stderr")]
    assert executor_logs and not any("Running task" in log for log in executor_logs)
    assert {request[2:] for request in proxy.requests} == {(True, "eu-north-1"), (False, "eu-north-1")}
    assert Views.open(parse_path(f"s3://tests/{key_prefix}/views")).checkin_count == 2000


@pytest.mark.long
def test_ca_bundle_reaches_a_delta_table(s3_server, tls_context, tmp_path):
    write_deltalake(tmp_path / "table", pa.table({"user_id": ["u"]}))
    for name in list_files_recursively(tmp_path / "table"):
        parse_path(f"s3://tests/{tmp_path.name}/{name}").write_bytes((tmp_path / "table" / name).read_bytes())
    with start_proxy(s3_server["AWS_ENDPOINT_URL"], tls_context) as proxy:
        variables = VARIABLES | {"AWS_ENDPOINT_URL": proxy.url, "AWS_CA_BUNDLE": str(tmp_path / "ca.pem")}
        run_command(f"havana plan s3://tests/{tmp_path.name} --root root", tmp_path, **variables)
    assert any("_delta_log/" in request.key and request.key.endswith(".json") for request in proxy.requests)


@pytest.mark.parametrize("endpoint", [None, "https://bucket.vpce-1a2b3c4d-5e6f.s3.eu-north-1.vpce.amazonaws.com"])
def test_executors_get_any_configured_endpoint(monkeypatch, endpoint):
    """Creating a client sends no request."""
    for name, value in {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_REGION": "eu-north-1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint or "")
    options = get_executor_s3_options()
    assert (options["endpoint_url"], options["client_kwargs"]["region_name"]) == (endpoint, "eu-north-1")
