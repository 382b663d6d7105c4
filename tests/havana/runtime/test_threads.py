import signal
import threading
import time

import pytest
import torch

from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import map_in_threads, raise_if_cancelled
from havana.training.ensemble import train_model


@pytest.fixture(autouse=True)
def two_threads():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(previous_count)


def test_concurrent_members_equal_sequential_members(sample_views):
    """Six members are two stacks."""
    config, views = Config(havana_plus={"transfer": False, "members": 6, "max_steps": 8}), Views.open(sample_views)

    def train_weights(thread_count):
        torch.set_num_threads(thread_count)
        model = train_model(views, read_labels(views), config, DistributedContext())
        return [member.network.state_dict() for member in model.members]

    torch.testing.assert_close(train_weights(1), train_weights(2))


def test_failure_cancels_other_calls():
    completed = []

    def run_task(index):
        if index == 1:
            raise ValueError("diverged")
        for _ in range(3000):
            raise_if_cancelled()
            time.sleep(0.01)
        completed.append(index)

    with pytest.raises(ValueError, match="diverged"):
        list(map_in_threads(run_task, range(4), DistributedContext()))
    assert not completed


def test_handles_signal_that_is_delivered_to_a_worker_thread():
    is_handled = threading.Event()

    def signal_own_thread(_):
        time.sleep(0.1)  # until the main thread waits
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        return is_handled.wait(10)

    previous_handler = signal.signal(signal.SIGUSR1, lambda *_: is_handled.set())
    try:
        assert all(map_in_threads(signal_own_thread, range(2), DistributedContext()))
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
