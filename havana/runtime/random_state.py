"""Random number generation for training.

Ensemble members train in concurrent threads. Each thread has its own generator, so that results do not depend on how
the threads interleave.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

INT16_VALUE_COUNT = 2**16


class _ThreadState(threading.local):
    generator: torch.Generator | None = None


_thread_state = _ThreadState()
_global_generator_lock = threading.Lock()


@contextmanager
def seed_thread(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the weight initialisation inside the block, and this thread's generator on `device` after it."""
    with _global_generator_lock:  # torch.nn layers always initialise from the global generator
        torch.manual_seed(seed)
        yield
        # A GPU runs no concurrent threads, and a CUDA graph advances only the default generator by itself.
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.Generator()
        _thread_state.generator = generator.manual_seed(int(torch.randint(2**31, ())))


def get_thread_generator() -> torch.Generator:
    assert _thread_state.generator, "seed_thread has not been called in this thread"
    return _thread_state.generator


def get_thread_seed() -> int:
    """Return a seed for a library with its own generator, such as LightGBM."""
    return _thread_state.generator.initial_seed() if _thread_state.generator else 0


def sample_normal_like(x: Tensor) -> Tensor:
    """Return standard normal samples from the thread's generator, with the shape and device of `x`."""
    return torch.randn(x.shape, generator=_thread_state.generator, device=x.device)


def sample_uniform_like(x: Tensor) -> Tensor:
    """Return samples in [0, 1) from the thread's generator, with the shape and device of `x`."""
    return torch.rand(x.shape, generator=_thread_state.generator, device=x.device)


class Dropout(nn.Module):
    """Dropout with probability `rate`, from the thread's generator. `torch.nn.Dropout` accepts no generator."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        # Each 64-bit sample serves four elements. Bernoulli sampling makes a CPU training step about 8% slower.
        bits = x.new_empty(x.numel() // 4 + 1, dtype=torch.int64)
        samples = bits.random_(-(2**63), None, generator=_thread_state.generator).view(torch.int16)[: x.numel()]
        keep_mask = samples.view(x.shape) >= int(self.rate * INT16_VALUE_COUNT) - INT16_VALUE_COUNT // 2
        return x * keep_mask.to(x.dtype).div_(1 - self.rate)
