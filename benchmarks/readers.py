"""Measures the rows per second of each reader, over the first row groups of each model's table.

usage: .venv-petastorm/bin/python benchmarks/readers.py VIEWS
"""

import sys
import time

from havana.data.datasets import open_dataset
from havana.data.rows import count_rows
from havana.data.views import Views
from havana.models import find_model
from havana.storage.paths import parse_path

MAX_ROW_GROUPS = 100


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    views = Views.open(parse_path(sys.argv[1]))
    for model_name in ("havana-plus", "havana"):
        model_type = find_model(model_name)
        for reader in ("pyarrow", "petastorm") * 4:  # the first passes fill the page cache
            dataset = open_dataset(views, model_type.table, model_type.columns, reader)
            dataset = dataset.select_subset(dataset.row_groups[:MAX_ROW_GROUPS], dataset.columns)
            start_time = time.perf_counter()
            row_count = sum(map(count_rows, dataset))
            print(f"{model_name}, {reader}: {row_count / (time.perf_counter() - start_time):,.0f} rows/s", flush=True)


if __name__ == "__main__":
    main()
