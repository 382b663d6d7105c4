"""What the ranks agree on through torchrun's key-value store, which needs no process group."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
import torch.distributed as dist

from havana.errors import CommandError, UserError
from havana.runtime.devices import select_device

POLL_INTERVAL_S = 0.02
HEARTBEAT_INTERVAL_S = 1.0
HEARTBEAT_TIMEOUT_S = 300.0


def negotiate_attempt_id(store: dist.Store, rank: int, world_size: int) -> str:
    """Return a new random id that is equal on all ranks.

    torchrun keeps its store across restarts, so under the default keys a rank can read the address of a dead process.
    torchrun's restart count cannot serve as the prefix, because it differs between nodes.
    """
    token = secrets.token_hex(8)
    if rank:
        store.set(f"havana/requests/{rank}", token)
        attempt_id = store.get(f"havana/responses/{token}").decode()
        store.add(f"havana/acknowledgements/{attempt_id}", 1)
        return attempt_id
    # A request can be stale, so rank 0 responds repeatedly until every rank has acknowledged.
    while store.add(f"havana/acknowledgements/{token}", 0) < world_size - 1:
        for other_rank in range(1, world_size):
            store.set(f"havana/responses/{store.get(f'havana/requests/{other_rank}').decode()}", token)
        time.sleep(POLL_INTERVAL_S)
    return token


def negotiate_device(store: dist.Store, rank: int, world_size: int, requested: str) -> torch.device:
    """Return `select_device(requested)`. If any rank fails or differs, all raise, because two backends would hang."""
    try:
        device = select_device(requested)
    except UserError as error:
        store.set(f"device/{rank}", f"on rank {rank}, {error}")
    else:
        store.set(f"device/{rank}", device.type)
    choices = [store.get(f"device/{index}").decode() for index in range(world_size)]
    if errors := [choice for choice in choices if choice not in ("cpu", "cuda")]:
        raise UserError(errors[0])
    if len(set(choices)) > 1:
        raise UserError(
            f"rank {choices.index('cuda')} has a GPU, and rank {choices.index('cpu')} has none that it can use. "
            "Give each rank a GPU, or pass --device cpu on all nodes."
        )
    return device


class RankZeroMonitor:
    """Lets the other ranks wait for rank 0 for as long as it is alive. A collective call would time out instead."""

    def __init__(self, store: dist.Store, rank: int) -> None:
        self._store, self._rank, self._wait_count = store, rank, 0

    @contextmanager
    def send_heartbeats(self) -> Iterator[None]:
        """On rank 0, send heartbeats during the block, and report if it fails."""
        if self._rank:
            yield
            return

        def send_until_stopped() -> None:
            with suppress(RuntimeError):  # the main thread reports a lost store
                while not stop_event.wait(HEARTBEAT_INTERVAL_S):
                    self._store.add("heartbeats", 1)

        stop_event = threading.Event()
        (thread := threading.Thread(target=send_until_stopped, daemon=True)).start()
        try:
            yield
        except BaseException:
            with suppress(RuntimeError):
                self._store.add("failures", 1)
            raise
        finally:
            stop_event.set()
            thread.join()

    def wait_for_rank_zero(self) -> None:
        """Return once rank 0 has made as many of these calls. Raise `CommandError` if it fails or stops first."""
        self._wait_count += 1
        if not self._rank:
            self._store.add("wait_count", 1)
            return
        heartbeat_count, heartbeat_time, delay_s = -1, 0.0, POLL_INTERVAL_S
        while self._store.add("wait_count", 0) < self._wait_count:
            if (latest_count := self._store.add("heartbeats", 0)) != heartbeat_count:
                heartbeat_count, heartbeat_time = latest_count, time.monotonic()
            if self._store.add("failures", 0) or time.monotonic() - heartbeat_time > HEARTBEAT_TIMEOUT_S:
                raise CommandError(f"rank {self._rank} ends, because rank 0 has failed or stopped. See its log.")
            time.sleep(delay_s := min(1.1 * delay_s, HEARTBEAT_INTERVAL_S))
