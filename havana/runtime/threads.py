"""Thread-level parallelism. A member's step is too small for torch's intra-op threads, so members run concurrently."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import torch

from havana.errors import Terminated
from havana.runtime.distributed import DistributedContext

Item = TypeVar("Item")
Result = TypeVar("Result")

SIGNAL_POLL_INTERVAL_S = 0.02


class _ThreadState(threading.local):
    cancelled = threading.Event()


_thread_state = _ThreadState()


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], context: DistributedContext
) -> Iterator[Result]:
    """Yield `function(item)` in order, dividing torch's CPU threads among concurrent calls.

    The calls are sequential on a GPU, and with several ranks, whose collective calls must come in the same order.
    The first exception cancels the other calls at their next `raise_if_cancelled`.
    """
    core_count = torch.get_num_threads()
    thread_count = min(core_count, len(items))
    if thread_count < 2 or context.world_size > 1 or context.device.type != "cpu":
        yield from map(function, items)
        return

    cancelled, checkpointing = threading.Event(), threading.Event()
    errors: list[Exception] = []

    def initialize_thread() -> None:
        _thread_state.cancelled = cancelled
        torch.get_num_threads()  # a thread's first torch call resets its thread count, so it must come first
        torch.set_num_threads(core_count // thread_count)

    def call_function(item: Item) -> Result:
        try:
            return function(item)
        except Terminated:
            checkpointing.set()
            raise
        except Exception as error:
            errors.append(error)
            cancelled.set()
            raise errors[0] from None  # report the root cause instead of the CancelledError that it triggers

    with ThreadPoolExecutor(thread_count, initializer=initialize_thread) as pool:
        try:
            futures = deque(pool.submit(call_function, item) for item in items)
            while futures:
                # Python runs signal handlers in this thread only, and a signal sent to another does not wake it.
                if wait([futures[0]], SIGNAL_POLL_INTERVAL_S).done:
                    yield futures.popleft().result()
        except Terminated:
            if checkpointing.is_set():
                pool.shutdown(cancel_futures=True)  # wait for the running members to write their checkpoints
            raise
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(core_count)


def map_over_ranks(
    function: Callable[[Item], Result], items: Sequence[Item], context: DistributedContext
) -> list[Result]:
    """Return `function(item)` for all `items`, which are divided among the ranks and their threads.

    This is a collective call. `function` runs on the CPU, and must make no collective call itself.
    """
    shard = items[context.rank :: context.world_size]
    shards = context.all_gather_object(list(map_in_threads(function, shard, DistributedContext())))
    return [shards[index % context.world_size][index // context.world_size] for index in range(len(items))]


def raise_if_cancelled() -> None:
    """Raise CancelledError inside `map_in_threads` after Ctrl-C or another call's failure."""
    if _thread_state.cancelled.is_set():
        raise CancelledError


def prefetch(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be None, while a background thread produces the next one."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item
