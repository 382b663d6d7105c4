"""The root directory of a schedule: its runs, the pointer to the published run, and the summary for monitoring."""

import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self

from havana.errors import CommandError, QualityGateError, Terminated, UserError, translate_os_errors
from havana.storage.locks import acquire_lock
from havana.storage.paths import StoragePath, resolve_path, write_json

POINTER_FILE = "current.json"
SUMMARY_FILE = "summary.json"
PLAN_FILE = "plan.json"
RUNS_DIRECTORY = "runs"


@dataclass(frozen=True)
class Pointer:
    """The content of current.json. A run is named by its path relative to the root directory."""

    run: str | None = None
    former: list[str] = field(default_factory=list)  # previously published runs, oldest first
    # A rollback leaves these two unchanged, so that the schedule does not publish the withdrawn run again.
    last_published: str | None = None
    publications: int = 0


@dataclass(frozen=True)
class RunPlan:
    """What `havana plan` fixes for all steps of a run, and for their retries."""

    run_date: date
    previous_directory: StoragePath | None  # of the run that was published then
    retrain_days: int | None = None
    since: str | None = None
    until: str | None = None


class ScheduleRoot:
    """Reads and writes the pointer and the summaries in a root `directory`."""

    def __init__(self, directory: StoragePath) -> None:
        self.directory = directory

    @classmethod
    def from_run_directory(cls, run_directory: StoragePath) -> tuple[Self, str]:
        """Return the root that contains `run_directory`, and the run's name in it."""
        run_directory = resolve_path(run_directory)
        if run_directory.parent.name != RUNS_DIRECTORY:
            raise UserError(f"{run_directory} is not a run directory. Give the one that `havana plan` printed.")
        return cls(run_directory.parent.parent), f"{RUNS_DIRECTORY}/{run_directory.name}"

    @contextmanager
    def lock_pointer(self) -> Iterator[Pointer]:
        """Wait for the root's lock, and yield the current pointer."""
        with acquire_lock(self.directory / ".current.lock", wait=True) as self._check_lock:
            pointer = Pointer(**self._read_json(POINTER_FILE, "last_published"))
            self._read_json(SUMMARY_FILE, "status", "run")  # raises rather than replace another program's file
            yield pointer

    def write_pointer(self, pointer: Pointer) -> None:
        """Replace current.json. Call it within `lock_pointer`."""
        self._check_lock()
        write_json(self.directory / POINTER_FILE, asdict(pointer))

    def write_plan(self, run: str, run_date: date, previous_run: str | None, **settings: Any) -> None:
        """Write the file for `read_run_plan`. `settings` are further fields of `RunPlan`. A retry keeps its date."""
        earlier_plan = self._read_json(f"{run}/{PLAN_FILE}", "run_date", "previous_run")
        plan = {"run_date": earlier_plan.get("run_date", run_date.isoformat()), "previous_run": previous_run} | settings
        write_json(self.directory / run / PLAN_FILE, plan)

    def read_run_summary(self, run: str) -> dict[str, Any]:
        """Return the summary of `run`, which is empty until the run is published or refused."""
        return self._read_json(f"{run}/{SUMMARY_FILE}", "status", "run")

    def write_run_summary(self, summary: dict[str, Any]) -> None:
        """Write `summary`, the result of `build_summary`, to the directory of its run."""
        write_json(self.directory / summary["run"] / SUMMARY_FILE, summary)

    def write_summary(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Write `summary`, the result of `build_summary`, to the root directory, and return it."""
        write_json(self.directory / SUMMARY_FILE, summary)
        return summary

    def record_retry(self, run: str) -> None:
        """Set the status from `failed` back to `started`, if it refers to `run`."""
        summary = self._read_json(SUMMARY_FILE, "status", "run")
        if (summary.get("status"), summary.get("run")) == ("failed", run):
            self.write_summary(build_summary("started", run, published=summary.get("published")))

    def record_failure(self, run: str | None, step: str, reason: str, is_root_cause: bool = False) -> None:
        """Change the status of `run` from `started` to `failed`, without the lock, which a killed process may hold.

        Args:
            run: None if planning has failed.
            step: The step that has failed.
            reason: For the summary.
            is_root_cause: Whether to replace the reason that another rank has recorded.
        """
        summary = self._read_json(SUMMARY_FILE, "status", "run")
        replaced_statuses = ("started", "failed") if is_root_cause else ("started",)
        if run is None or (summary.get("run") == run and summary["status"] in replaced_statuses):
            published = self._read_json(POINTER_FILE, "last_published").get("run")
            self.write_summary(build_summary("failed", run, published=published, step=step, reason=reason))

    @contextmanager
    def record_errors(self, run: str | None, step: str) -> Iterator[None]:
        """Call `record_failure` if the block raises."""
        try:
            with translate_os_errors():
                yield
        except QualityGateError:
            raise
        except BaseException as error:
            with suppress(Exception):  # the storage may be the cause, and the first error says so
                self.record_failure(
                    run, step, _describe_error(error), isinstance(error, CommandError) and _is_rank_zero()
                )
            raise

    def _read_json(self, name: str, *required_keys: str) -> dict[str, Any]:
        try:
            content = json.loads((self.directory / name).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            content = None
        if not isinstance(content, dict) or not content.keys() >= set(required_keys):
            raise UserError(
                f"{self.directory / name} was not written by HAVANA, or is damaged. Choose another directory."
            )
        return content


def build_summary(status: str, run: str | None, **details: Any) -> dict[str, Any]:
    """Return the content of summary.json, with the current time."""
    return {"status": status, "time": datetime.now(UTC).isoformat(timespec="seconds"), "run": run} | details


def read_run_plan(directory: StoragePath) -> RunPlan | None:
    """Return the plan of the run in `directory`, or None if `havana plan` did not create that directory."""
    directory = resolve_path(directory)
    if directory.parent.name == RUNS_DIRECTORY:
        with suppress(
            FileNotFoundError, AttributeError, KeyError, TypeError, ValueError
        ):  # no file, or another program's
            plan = json.loads((directory / PLAN_FILE).read_bytes())
            run_date, previous_run = date.fromisoformat(plan.pop("run_date")), plan.pop("previous_run")
            return RunPlan(run_date, previous_run and directory.parent.parent / previous_run, **plan)
    return None


@contextmanager
def track_step(step: str, directory: StoragePath) -> Iterator[RunPlan | None]:
    """Yield `read_run_plan(directory)`. If there is a plan, the summary reports a failure of the block."""
    if not (plan := read_run_plan(directory)):
        yield None
        return
    root, run = ScheduleRoot.from_run_directory(directory)
    if _is_rank_zero():
        root.record_retry(run)
    with root.record_errors(run, step):
        yield plan


def _is_rank_zero() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _describe_error(error: BaseException) -> str:
    """The text of an unexpected exception is left to the log, because it may quote the input."""
    if isinstance(error, CommandError):
        return error.reason or str(error)
    if isinstance(error, Terminated | KeyboardInterrupt):
        return f"stopped by {'SIGTERM' if isinstance(error, Terminated) else 'SIGINT'}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}. See the log."
