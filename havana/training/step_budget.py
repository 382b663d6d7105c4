"""How the batch size and the number of steps follow the amount of data. Row counts are those of one member."""

from math import ceil, inf, sqrt

from havana.config.models import TrainingConfig

MAX_BATCH_GROWTH = 32


def choose_batch_size(config: TrainingConfig, row_count: float) -> float:
    """Return the number of rows per step, summed over all ranks. A larger batch keeps more ranks busy."""
    growth = sqrt(row_count / (config.batch_growth_rows or inf))
    return config.batch_size * min(max(growth, 1), MAX_BATCH_GROWTH)


def count_steps(config: TrainingConfig, row_count: float, steps_per_epoch: int) -> int:
    """Return the number of steps without early stopping."""
    epochs = min(config.epochs, max((config.max_rows or inf) / row_count, 1))
    return int(min(max(ceil(epochs * steps_per_epoch), config.min_steps), config.max_steps or inf))
