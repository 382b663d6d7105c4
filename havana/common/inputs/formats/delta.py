"""The rows of a Delta table's snapshot. The library applies deletion vectors, column mapping and partitions."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from havana.common.inputs.formats.arrow_columns import detect_arrow_layout, list_source_columns
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.lakehouse import create_delta_error, open_delta_table
from havana.common.inputs.layout import SAMPLE_ROWS, InputOptions, Layout


def detect_layout(file: InputFile, options: InputOptions) -> Layout:
    with _scan_table(file) as reader:
        first_batch = next(reader, None)
    sample = pa.Table.from_batches([first_batch[:SAMPLE_ROWS]] if first_batch else [], reader.schema)
    return detect_arrow_layout(file, Layout("delta", "Delta table", ()), sample, {}, options)


def read_batches(file: InputFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    with _scan_table(file, list_source_columns(layout)) as reader:
        yield from reader


@contextmanager
def _scan_table(file: InputFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatchReader]:
    from deltalake.exceptions import DeltaError  # a large library that most inputs do not need

    try:
        yield pa.RecordBatchReader.from_stream(open_delta_table(file).scan(columns, file.delta_predicate))
    except (DeltaError, pa.ArrowException) as error:
        raise create_delta_error(file, error) from None
