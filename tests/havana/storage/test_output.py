import itertools
import os
import signal
import sys
from multiprocessing import get_context

import pytest

from havana.errors import TransientError, UserError
from havana.storage.output import OutputDirectory

OLD_FILES = {"a/one": "old", "a/two": "old", "b/three": "old"}
NEW_FILES = {"a/one": "new", "c/four": "new"}


def commit_files(directory, files):
    output = OutputDirectory(directory, "manifest.json")
    with output.stage() as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)
        output.commit({"kind": "test", "format_version": 1})


def commit_until_killed(directory, operation_index):
    """Write NEW_FILES, and send SIGKILL to this process just before file system call `operation_index`."""
    counter = itertools.count()

    def kill_at_operation(event, _):
        if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(counter) == operation_index:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_at_operation)
    commit_files(directory, NEW_FILES)


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.glob("[abc]/*")}


def test_kill_at_any_operation_leaves_old_or_new_files(tmp_path):
    context, outcomes = get_context("forkserver"), []
    context.set_forkserver_preload([__name__])
    for operation_index in itertools.count():
        directory = tmp_path / str(operation_index)
        commit_files(directory, OLD_FILES)
        process = context.Process(target=commit_until_killed, args=(directory, operation_index))
        process.start()
        process.join()
        if (directory / "manifest.json").exists():
            assert read_files(directory) in (OLD_FILES, NEW_FILES)
        assert OutputDirectory(directory, "manifest.json").read_manifest()["files"] == sorted(read_files(directory))
        outcomes.append(read_files(directory))
        commit_files(directory, NEW_FILES)
        assert read_files(directory) == NEW_FILES
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
    assert outcomes.count(OLD_FILES) > 5 < outcomes.count(NEW_FILES)
    assert outcomes.count(OLD_FILES) + outcomes.count(NEW_FILES) == len(outcomes)


def test_keeps_files_that_the_manifest_does_not_list(tmp_path):
    commit_files(tmp_path, OLD_FILES)
    (tmp_path / "b" / "mine").write_text("mine")
    commit_files(tmp_path, NEW_FILES)
    with pytest.raises(UserError, match="mine was not written by HAVANA"):
        commit_files(tmp_path, {"b/mine": "new"})
    assert read_files(tmp_path) == NEW_FILES | {"b/mine": "mine"}


@pytest.mark.parametrize("text", ['{"name": "my web app"}', "[]", "not JSON"])
def test_rejects_and_keeps_manifest_of_another_program(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(UserError, match="not written by HAVANA"):
        commit_files(tmp_path, NEW_FILES)
    assert (tmp_path / "manifest.json").read_text() == text


def test_rejects_second_concurrent_writer(tmp_path):
    with OutputDirectory(tmp_path, "manifest.json").stage() as staging:
        with pytest.raises(TransientError, match="another run"):
            commit_files(tmp_path, NEW_FILES)
        assert staging.exists()
