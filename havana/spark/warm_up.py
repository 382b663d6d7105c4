"""Shortens the start of a build: with PySpark's bytecode, and a class data sharing (CDS) archive for the JVM."""

import compileall
import os
import shlex
import shutil
import subprocess
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from py_compile import PycInvalidationMode
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from havana.common.sample_data import write_sample
from havana.errors import UserError, log
from havana.spark.environment import CLASS_ARCHIVE, prepare_spark
from havana.spark.java import find_java
from havana.spark.submit import C1_ONLY_JVM_OPTION, VIEWS_SCRIPT, build_submit_command


def compile_python_archives(spark_home: Path) -> None:
    """Add bytecode to the zip files from which Spark imports PySpark. Otherwise each process compiles them again.

    Another Python version ignores the bytecode, and reads the sources.
    """
    for archive in (spark_home / "python" / "lib").glob("*.zip"):
        if _has_current_bytecode(archive):  # replacing the file would break the imports of a running job
            continue
        with TemporaryDirectory(dir=archive.parent) as name:
            shutil.unpack_archive(archive, sources := Path(name, "sources"))
            mode = PycInvalidationMode.UNCHECKED_HASH
            compileall.compile_dir(sources, ddir=archive, quiet=2, legacy=True, invalidation_mode=mode)
            Path(shutil.make_archive(str(sources), "zip", sources)).replace(archive)


def _has_current_bytecode(archive: Path) -> bool:
    with ZipFile(archive) as content:
        name = next((name for name in content.namelist() if name.endswith(".pyc")), None)
        return name is not None and content.read(name).startswith(MAGIC_NUMBER)


def archive_classes(spark_home: Path) -> None:
    """Build views of the sample data, and store the loaded classes as CLASS_ARCHIVE in `spark_home`."""
    find_java()
    log.info("Running a sample build to create the JVM's class archive.")
    (spark_home / CLASS_ARCHIVE).unlink(missing_ok=True)
    prepare_spark()  # removes the archive from spark-defaults.conf
    with TemporaryDirectory(dir=spark_home) as name:
        input_directory, archive = Path(name, "checkins"), Path(name, CLASS_ARCHIVE)
        write_sample(input_directory, seed=0)
        command, environment = build_submit_command(
            spark_home, VIEWS_SCRIPT, [f"--input={input_directory}", f"--output={name}/views"]
        )
        environment.pop("SPARK_CONF_DIR", None)  # the archive is valid only for the class path in our own conf/
        environment["SPARK_SUBMIT_OPTS"] = shlex.join([C1_ONLY_JVM_OPTION, f"-XX:ArchiveClassesAtExit={archive}"])
        environment["HAVANA_KEY"] = os.urandom(16).hex()
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if result.returncode and "ArchiveClassesAtExit" not in result.stdout:
            raise UserError(f"the sample build failed:\n{result.stdout[-2000:]}")
        if result.returncode == 0 and archive.exists():
            archive.replace(spark_home / CLASS_ARCHIVE)
        else:
            log.warning("warning: this Java cannot create a class archive, so each build starts a few seconds later.")
    prepare_spark()
