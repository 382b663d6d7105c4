"""Downloads jars by their Maven coordinates, from the user's mirror or, with pyspark's Ivy, from Maven Central."""

import hashlib
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib import request
from xml.etree import ElementTree

from havana.errors import CommandError, UserError, log
from havana.spark.java import find_java
from havana.storage.paths import write_atomically


class Jar(NamedTuple):
    coordinates: str
    sha256: str

    @property
    def name(self) -> str:
        return "-".join(self.coordinates.split(":")[1:]) + ".jar"


SEDONA = Jar(
    "org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1",
    "dcbb4484a51af2a1eaf30848e58991df13202e62507a6e8eedd31309fb1bba40",
)
# The S3 connector of the Hadoop version in Spark 4.1, and its dependencies.
S3 = (
    Jar("org.apache.hadoop:hadoop-aws:3.4.2", "d2d24e6b715b5656b9d238bf13b6682a07e2004dd36aad74a73aeb854319f4d9"),
    Jar("software.amazon.awssdk:bundle:2.29.52", "62638f33045690c6bc5e496b54b0b2e89a9ad38cbedacdf6e017fea6bc85f55c"),
    Jar(
        "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.2.1",
        "11029552e37408e41e689b20150f4b372e0b4f232de321ccafd0fcf443cdfb5a",
    ),
)
IVY_SETTINGS = """<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers><ibiblio name="central" m2compatible="true" usepoms="false"/></resolvers>
</ivysettings>"""


@dataclass(frozen=True)
class Mirror:
    url: str
    username: str = ""
    password: str = ""


def find_mirror() -> Mirror | None:
    """Return the mirror of Maven Central that DEFAULT_ARTIFACT_REPOSITORY or ~/.m2/settings.xml names, if any."""
    if url := os.environ.get("DEFAULT_ARTIFACT_REPOSITORY"):
        return Mirror(url)
    path = Path.home() / ".m2" / "settings.xml"
    if not path.exists():
        return None
    try:
        settings = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML ({error}). Fix the file.") from None
    servers = {_get_child_text(server, "id"): server for server in settings.iterfind(".//{*}server")}
    mirrors = settings.iterfind(".//{*}mirror")
    # As in Maven, a mirror of exactly `central` takes priority over patterns.
    for mirror in sorted(mirrors, key=lambda mirror: _get_child_text(mirror, "mirrorOf") != "central"):
        repositories = set(re.split(r"\s*,\s*", _get_child_text(mirror, "mirrorOf")))
        if repositories & {"central", "*", "external:*"} and "!central" not in repositories:
            server = servers.get(_get_child_text(mirror, "id"), mirror)
            return Mirror(
                _get_child_text(mirror, "url"), _get_child_text(server, "username"), _get_child_text(server, "password")
            )
    return None


def _get_child_text(element: ElementTree.Element, child: str) -> str:
    text = element.findtext("{*}" + child, "").strip()
    return re.sub(r"\$\{env\.(\w+)\}", lambda name: os.environ.get(name[1], ""), text)


def fetch_jar(jar: Jar, ivy_jar: Path, target: Path) -> None:
    """Download `jar` to `target` and verify its SHA-256. `ivy_jar` is the path of Ivy's own jar."""
    mirror = find_mirror()
    log.info("fetching %s", jar.coordinates)
    content = _download_from_mirror(jar, mirror) if mirror else _download_from_central(jar, ivy_jar)
    if hashlib.sha256(content).hexdigest() != jar.sha256:
        raise CommandError(
            f"could not download {jar.coordinates} with the expected SHA-256 from "
            f"{'your Maven mirror' if mirror else 'Maven Central'}. Check the network and the mirror in "
            f"~/.m2/settings.xml, or copy the jar to {target}."
        )
    write_atomically(target, content)


def _download_from_mirror(jar: Jar, mirror: Mirror) -> bytes:
    """Use urllib, because Ivy authenticates only to a realm whose name is configured. Return b"" on failure."""
    group, artifact, version = jar.coordinates.split(":")
    passwords = request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, mirror.url, mirror.username, mirror.password)
    url = "/".join([mirror.url.rstrip("/"), *group.split("."), artifact, version, jar.name])
    try:
        with request.build_opener(request.HTTPBasicAuthHandler(passwords)).open(url, timeout=120) as response:
            return response.read()
    except (OSError, ValueError, HTTPException):
        return b""


def _download_from_central(jar: Jar, ivy_jar: Path) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "ivy.xml").write_text(IVY_SETTINGS)
        options = ["-dependency", *jar.coordinates.split(":"), "-settings", "ivy.xml", "-cache", "ivy", "-notransitive"]
        subprocess.run([find_java(), "-jar", ivy_jar, *options], cwd=directory, capture_output=True)
        return b"".join(path.read_bytes() for path in Path(directory).rglob("*.jar"))
