from zipfile import ZipFile

from havana.spark.warm_up import compile_python_archives


def test_second_setup_leaves_the_archives_of_running_jobs_alone(tmp_path):
    (tmp_path / "python/lib").mkdir(parents=True)
    with ZipFile(path := tmp_path / "python/lib/pyspark.zip", "w") as archive:
        archive.writestr("module.py", "value = 1")
    compile_python_archives(tmp_path)
    inode = path.stat().st_ino
    with ZipFile(path) as archive:
        assert "module.pyc" in archive.namelist()
        compile_python_archives(tmp_path)
    assert path.stat().st_ino == inode
