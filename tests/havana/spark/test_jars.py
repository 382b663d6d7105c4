import base64
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from havana.errors import CommandError
from havana.spark import jars
from havana.spark.environment import prepare_spark

JAR_CONTENT = b"fake jar content"
JAR_PATH = "/maven/org/apache/sedona/sedona-spark-shaded-4.1_2.13/1.9.1/sedona-spark-shaded-4.1_2.13-1.9.1.jar"


class MockMavenRepository(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_authorized = self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:pw").decode()
        self.send_response((200 if self.path == JAR_PATH else 404) if is_authorized else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
        self.send_header("Content-Length", str(len(JAR_CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(JAR_CONTENT)


@pytest.fixture
def ivy_with_mirror(tmp_path, monkeypatch):
    ivy = next((prepare_spark() / "jars").glob("ivy-*.jar"))
    with HTTPServer(("127.0.0.1", 0), MockMavenRepository) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / ".m2").mkdir()
        (tmp_path / ".m2" / "settings.xml").write_text(
            f"""<settings xmlns="urn:maven:settings">
              <servers><server><id>ours</id><username>me</username><password>${{env.PW}}</password></server></servers>
              <mirrors>
                <mirror><mirrorOf>*,!central</mirrorOf><url>http://127.0.0.1:{server.server_port}/other</url></mirror>
                <mirror><id>ours</id><mirrorOf>*</mirrorOf><url>http://127.0.0.1:{server.server_port}/maven</url></mirror>
              </mirrors>
            </settings>"""
        )
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PW", "pw")
        monkeypatch.delenv("DEFAULT_ARTIFACT_REPOSITORY", raising=False)
        yield ivy
        server.shutdown()


def test_downloads_jar_from_mirror_and_verifies_checksum(ivy_with_mirror, tmp_path):
    target = tmp_path / "sedona.jar"
    with pytest.raises(CommandError, match="your Maven mirror"):
        jars.fetch_jar(jars.SEDONA, ivy_with_mirror, target)
    assert not target.exists()

    jars.fetch_jar(jars.SEDONA._replace(sha256=hashlib.sha256(JAR_CONTENT).hexdigest()), ivy_with_mirror, target)
    assert target.read_bytes() == JAR_CONTENT
