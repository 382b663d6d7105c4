"""A torchrun script in which rank 0 works alone for longer than the backend's timeout, as on a large result."""

import time
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import torch.distributed as dist

from havana.runtime.distributed import init_distributed

TIMEOUT_S = 3

if __name__ == "__main__":
    init_with_timeout = partial(dist.init_process_group, timeout=timedelta(seconds=TIMEOUT_S))
    with patch.object(dist, "init_process_group", init_with_timeout), init_distributed() as context:
        time.sleep(2 * TIMEOUT_S * (context.rank == 0))
        assert context.broadcast_object(context.rank) == 0
        time.sleep(2 * TIMEOUT_S * (context.rank == 0))
    print(f"rank {context.rank} ended at {time.time()}")
