"""Runs trials on a Dask cluster. A failed trial is recorded, and does not stop the others."""

import logging
import pickle
import sys
import threading
from contextlib import ExitStack
from functools import cached_property, partial
from types import ModuleType

import dask
import pyarrow as pa
import torch
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed, get_worker

from havana.cross_validation.store import TrialStore, get_duration_seconds
from havana.cross_validation.trials import Trial, run_trial
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.errors import UserError, log
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.storage.paths import resolve_path

LOCAL_CLUSTER_SETTINGS = {
    "distributed.scheduler.worker-ttl": None,  # a trial may hold the GIL for minutes, which delays heartbeats
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # trimming costs a system call per tensor
}
_TRIAL_LOCK = threading.Lock()  # torch's random state is global, so a process runs one trial at a time


class TrialRunner:
    """Runs the trials that `store` lacks, and writes their predictions to it.

    Args:
        views: The views, which every worker must find at the same path.
        labelling: The taxonomy and label corrections.
        store: The cache of finished trials.
        scheduler_address: The address of a running Dask scheduler, or None for a local cluster.
        worker_count: The size of the local cluster. The default is one worker per GPU, or else per core.
    """

    def __init__(
        self,
        views: Views,
        labelling: Labelling,
        store: TrialStore,
        scheduler_address: str | None,
        worker_count: int | None,
    ) -> None:
        self.store = store
        self.failures: list[str] = []
        self._views = Views(resolve_path(views.directory), views.manifest)  # workers have another working directory
        self._labelling = labelling
        self._scheduler_address = scheduler_address
        self._worker_count = worker_count
        self._exit_stack = ExitStack()

    def close(self) -> None:
        """Disconnect the client, and stop the local cluster if one was started."""
        self._exit_stack.close()

    def run_trials(self, trials: list[Trial]) -> None:
        """Run those of `trials` that are not stored yet, and wait until each has finished or failed."""
        uncached = [trial for trial in trials if trial not in self.store]
        if len(uncached) < len(trials):
            log.info("Reusing %d of %d trials from an earlier run.", len(trials) - len(uncached), len(trials))
        if not uncached:
            return
        trials_by_key = {f"trial-{self.store.compute_key(trial)}": trial for trial in uncached}
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        resources = {"GPU": 1} if any("GPU" in worker["resources"] for worker in workers) else None
        # The task is sent as bytes. Unpickling it imports torch, which would block the event loops of the scheduler
        # and the workers.
        futures = [
            self._client.submit(
                lambda task: pickle.loads(task)(), self._pickle_task(trial), key=key, resources=resources
            )
            for key, trial in trials_by_key.items()
        ]
        for finished_count, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
            trial = trials_by_key[future.key]
            try:
                predictions = future.result()
            except Exception as error:  # the other trials' results stay useful
                self.failures.append(f"{trial}: {_format_error(error)}")
                log.error("%d of %d failed: %s", finished_count, len(futures), self.failures[-1])
            else:
                self.store.write_predictions(trial, predictions)
                seconds = get_duration_seconds(predictions)
                log.info("%d of %d: %s (%.1f s)", finished_count, len(futures), trial, seconds)
            future.release()

    def _pickle_task(self, trial: Trial) -> bytes:
        return pickle.dumps(partial(_run_trial_on_worker, trial, self._views, self._labelling))

    @cached_property
    def _client(self) -> Client:
        """Created on first use, so that a fully cached run starts no cluster."""
        enter_context = self._exit_stack.enter_context
        if self._scheduler_address:
            try:
                return enter_context(Client(self._scheduler_address, set_as_default=False))
            except (OSError, ValueError):
                raise UserError(
                    f"cannot connect to a Dask scheduler at {self._scheduler_address}. Check --scheduler."
                ) from None
        enter_context(dask.config.set(LOCAL_CLUSTER_SETTINGS))
        # A spawned worker would otherwise run the caller's script again, unless that guards its main code.
        self._exit_stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        cluster = LocalCluster(
            n_workers=self._worker_count or torch.cuda.device_count() or CPU_COUNT,
            threads_per_worker=1,
            memory_limit=0,  # the limit would count memory-mapped files
            security=True,  # without TLS, any local user could run code through the scheduler
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        return enter_context(Client(enter_context(cluster), set_as_default=False))


def _run_trial_on_worker(trial: Trial, views: Views, labelling: Labelling) -> pa.Table:
    # The workers of a local cluster have integer names and see all GPUs. Any other worker is given one GPU.
    worker_name = get_worker().name
    gpu_index = worker_name % max(torch.cuda.device_count(), 1) if isinstance(worker_name, int) else 0
    context = DistributedContext(device=select_device(trial.config.device, gpu_index))
    with _TRIAL_LOCK:
        return run_trial(trial, views, labelling, context)


def _format_error(error: Exception) -> str:
    if isinstance(error, KilledWorker):
        return "its worker process was killed repeatedly, probably for lack of memory. Lower --workers."
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
