"""Completes the layouts of text files with what only a scan of each whole file can tell."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import SparkSession

from havana.common.inputs.formats import Layouts
from havana.common.inputs.formats.dialect_scan import scan_dialect
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.kept_columns import check_kept_columns_exist
from havana.common.inputs.layout import InputOptions, Layout
from havana.common.inputs.listing import estimate_text_bytes
from havana.common.inputs.plan import InputPlan, check_overrides_exist, keep_venue_columns
from spark_jobs.ingest.readers.nested import infer_json_layout
from spark_jobs.ingest.readers.tasks import FileGroup, map_on_executors, prepare_for_executors

MAX_DRIVER_SCAN_BYTES = 2**23  # scanning this much takes less time than starting a Spark job
DIALECT_FLAGS = ("has_multiline_fields", "has_backslash_escapes", "has_truncated_row")


def scan_text_files(spark: SparkSession, plan: InputPlan, options: InputOptions) -> InputPlan:
    """Return `plan` with the full dialect of each delimited file, and all keys of each JSON file."""
    checkins, venues = (
        layouts | _scan_dialects(spark, layouts) | _infer_json_layouts(spark, layouts, options)
        for layouts in (plan.checkins, plan.venues)
    )
    check_overrides_exist([*checkins.values(), *venues.values()], options)
    check_kept_columns_exist([*checkins.values(), *venues.values()], options.keep_columns)
    return replace(
        plan, checkins=checkins, venues={file: keep_venue_columns(layout) for file, layout in venues.items()}
    )


def _scan_dialects(spark: SparkSession, layouts: Layouts) -> Layouts:
    files = [file for file, layout in layouts.items() if layout.format == "csv"]
    group = [(index, file, layouts[file]) for index, file in enumerate(files)]
    if estimate_text_bytes(files) <= MAX_DRIVER_SCAN_BYTES:
        results = [table.to_pylist()[0] for entry in group for table in _scan_file(entry)]
    else:
        schema = pa.schema({"index": pa.int32()} | dict.fromkeys(DIALECT_FLAGS, pa.bool_()))
        results = map_on_executors(spark, prepare_for_executors(group), _scan_file, schema).toArrow().to_pylist()
    scanned = {files[flags.pop("index")]: flags for flags in results}
    return {
        file: replace(layouts[file], dialect=replace(layouts[file].dialect, **flags)) for file, flags in scanned.items()
    }


def _scan_file(entry: tuple[int, InputFile, Layout]) -> Iterator[pa.Table]:
    index, file, layout = entry
    dialect = scan_dialect(file, layout)
    yield pa.table({"index": [index]} | {flag: [getattr(dialect, flag)] for flag in DIALECT_FLAGS})


def _infer_json_layouts(spark: SparkSession, layouts: Layouts, options: InputOptions) -> Layouts:
    groups: dict[Layout, FileGroup] = defaultdict(list)
    for index, (file, layout) in enumerate(layouts.items()):
        if layout.format.startswith("json"):
            groups[layout].append((index, file, layout))
    inferred = Layouts()
    for group in groups.values():
        inferred |= dict.fromkeys((file for _, file, _ in group), infer_json_layout(spark, group, options))
    return inferred
