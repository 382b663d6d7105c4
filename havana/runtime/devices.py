"""Chooses the device of a rank, and copies tensors to it."""

import os
import warnings
from functools import cache
from pathlib import Path

import torch

from havana.errors import UserError, log

CPU = torch.device("cpu")
DEVICE_DIRECTORY = Path("/dev")


def select_device(requested: str = "auto", gpu_index: int | None = None) -> torch.device:
    """Return this rank's device for the setting `device`: auto, cpu or cuda.

    With auto, it is a GPU if the node has a usable one for each rank. A job that holds GPUs is warned otherwise.
    `gpu_index` defaults to the local rank.

    Raises:
        UserError: `requested` is cuda, and the GPU is missing or unusable.
    """
    if requested == "cpu":
        return CPU
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) if gpu_index is None else gpu_index)
    if not (cause := _describe_gpu_error(device, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))):
        return device
    if requested == "cuda":
        raise UserError(f"--device is cuda, but {cause}. See docs/cluster.md, or pass --device cpu.")
    if _has_allocated_gpus():
        log.warning("warning: this job holds GPUs, but runs on the CPU: %s. --device cuda would stop it.", cause)
    return CPU


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return `tensor` on `device`. A copy from the host goes through pinned memory, so it does not block the host."""
    if tensor.device == device:
        return tensor
    with torch.cuda.device(device):  # the current device of a new thread is GPU 0
        return tensor.pin_memory().to(device, non_blocking=True)


@cache  # torch reports a driver's error only once
def _describe_gpu_error(device: torch.device, rank_count: int) -> str | None:
    """Return why one of the node's `rank_count` ranks cannot use `device`, or None if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA"
    with warnings.catch_warnings(record=True, action="always") as caught:
        if not torch.cuda.is_available():
            return _get_first_sentence(caught[0].message) if caught else f"CUDA {torch.version.cuda} finds no GPU"
    if (gpu_count := torch.cuda.device_count()) < rank_count:
        return f"the node has {rank_count} ranks, and GPUs for {gpu_count}"
    try:
        torch.ones(1, device=device).item()  # fails if torch has no kernels for this architecture
    except RuntimeError as error:
        return _get_first_sentence(error)
    return None


def _has_allocated_gpus() -> bool:
    """Slurm sets both variables for an allocation with GPUs. A container has the device files of its own GPUs only."""
    if (visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible_devices not in ("", "-1", "NoDevFiles")
    return os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0" or any(DEVICE_DIRECTORY.glob("nvidia[0-9]*"))


def _get_first_sentence(message: object) -> str:
    return str(message).partition("\n")[0].partition(". ")[0]
