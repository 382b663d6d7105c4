"""Checkpoints of the ensemble members, in the model's directory, so that a restarted command resumes by itself."""

import hashlib
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from havana.common.hashing import MODEL_CODE, hash_source_code, hash_values
from havana.config.settings import Config
from havana.data.labels import Labels
from havana.data.views import Views
from havana.errors import Terminated, log
from havana.runtime.distributed import DistributedContext
from havana.storage.paths import StoragePath, list_files_recursively, remove_directory, write_atomically
from havana.text.encoder import TextEncoder
from havana.training.train_state import StateDict, TrainState

DIRECTORY_NAME = ".model.checkpoints"
SYNC_INTERVAL_STEPS = 10  # how often several ranks decide together whether to save


class CheckpointManager:
    """The checkpoints of one run. Their directory is named by a fingerprint of everything the weights depend on."""

    def __init__(
        self,
        model_directory: StoragePath,
        views: Views,
        labels: Labels,
        config: Config,
        context: DistributedContext,
        encoder: TextEncoder | None = None,
    ) -> None:
        self.views, self.context, self.interval_s = views, context, config.checkpoint_seconds
        self.received_sigterm = False
        data = views.id, labels.classes, hashlib.sha256(labels.targets.tobytes()).hexdigest()
        settings = config.model, config.seed, config.training.model_dump(), context.world_size, context.device.type
        self.fingerprint = hash_values(data, settings, encoder and encoder.sha256, hash_source_code(*MODEL_CODE))
        self._root = model_directory / DIRECTORY_NAME
        if context.rank == 0 and not all(
            name.startswith(self.fingerprint) for name in list_files_recursively(self._root)
        ):
            log.warning(
                "warning: %s contains checkpoints of other views, labels, settings or ranks. They are not resumed.",
                model_directory,
            )

    def get_member_checkpoint(self, member_index: int) -> "MemberCheckpoint":
        return MemberCheckpoint(self, self._root / self.fingerprint / f"member-{member_index}.safetensors")

    @contextmanager
    def defer_sigterm(self) -> Iterator[None]:
        """Inside the block, SIGTERM raises Terminated only after the current step is finished and saved."""
        if threading.current_thread() is not threading.main_thread():  # only the main thread can set a handler
            yield
            return
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "received_sigterm", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
        if self.received_sigterm:
            raise Terminated

    def remove_checkpoints(self) -> None:
        """Remove the checkpoints of this run and of earlier ones."""
        remove_directory(self._root)


class MemberCheckpoint:
    """One stack's checkpoint file. Only rank 0 accesses it, and both methods are collective calls."""

    def __init__(self, manager: CheckpointManager, path: StoragePath) -> None:
        self._manager, self._path, self._last_save_time = manager, path, time.monotonic()

    def read_state_dict(self) -> StateDict | None:
        """Return the saved state, or None if there is no readable one."""
        state_dict = None
        if self._manager.context.rank == 0 and self._path.exists():
            try:
                state_dict = load(self._path.read_bytes())
            except SafetensorError:
                log.warning("warning: checkpoint %s is damaged, so that member restarts at step 0.", self._path)
        return self._manager.context.broadcast_object(state_dict)

    def save_if_due(self, state: TrainState, is_last_step: bool) -> None:
        """Save after `checkpoint_seconds`, at the last step, or after SIGTERM, which then raises Terminated."""
        manager, context = self._manager, self._manager.context
        if context.world_size > 1 and state.step % SYNC_INTERVAL_STEPS and not is_last_step:
            return
        local_flags = [manager.received_sigterm, time.monotonic() - self._last_save_time >= manager.interval_s]
        is_terminating, is_due = context.all_reduce_sum(torch.tensor(local_flags, dtype=torch.int32)).tolist()
        if is_terminating or is_due or is_last_step:
            manager.views.check_unchanged()
            state_dict = state.state_dict(context)
            if context.rank == 0:
                write_atomically(self._path, save(state_dict))
            self._last_save_time = time.monotonic()
        if is_terminating:
            context.barrier()  # torchrun kills all ranks as soon as one exits
            log.info("Saved step %d of %s. Run the same command to resume.", state.step, self._path.stem)
            raise Terminated
