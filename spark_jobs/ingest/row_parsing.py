"""Parses the fields of all input files into one DataFrame of typed rows."""

from functools import partial, reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType

from havana.common.inputs.rejection_reasons import MAX_NAME_CHARACTERS, Reason
from havana.common.names import MISSING_CATEGORIES, MISSING_VALUES
from havana.common.venue_attributes import NAME, is_attribute
from havana.config.input import InputConfig
from spark_jobs.ingest.category_lists import extract_first_category
from spark_jobs.ingest.coordinates import parse_coordinates
from spark_jobs.ingest.raw_input import RawInput, RawTable
from spark_jobs.ingest.timestamps.parsing import parse_time_columns
from spark_jobs.runtime.session import break_codegen_stage

BRIGHTKITE_NULL_ID = "0" * 32
WHITESPACE = " \t\r\n\u00a0\ufeff"
REPLACEMENT_CHARACTER = "\ufffd"
NESTED_TYPES = ArrayType | MapType | StructType


def parse_rows(raw_input: RawInput, config: InputConfig, yyyymmddhh_files: list[int] | None = None) -> DataFrame:
    """Return the non-empty rows of `raw_input`, valid or not.

    The result has the ids, `category` and any attributes as strings, `file`, `is_misaligned`, the columns of
    `parse_coordinates` and `parse_time_columns`, and:
        `fault`: A `Reason` if the record is malformed or an id is invalid, else null.
        `is_garbled`: Whether the row suggests that its file has another encoding.

    Args:
        raw_input: Check-in files or venue tables.
        config: The settings for times.
        yyyymmddhh_files: The indices of the files whose 10-digit times are dates rather than epochs.
    """
    frames = []
    for table in raw_input.tables:
        rows = _validate_ids(_parse_names(_parse_attributes(_drop_empty_rows(table)), table))
        rows = parse_coordinates(break_codegen_stage(rows))
        frames.append(parse_time_columns(rows, table.column_names, config, yyyymmddhh_files or []))
    return reduce(partial(DataFrame.unionByName, allowMissingColumns=True), frames)


def _drop_empty_rows(table: RawTable) -> DataFrame:
    if table.keeps_empty_rows:
        return table.frame
    has_value = (F.trim(F.col(name).cast("string")) != "" for name in table.column_names if not is_attribute(name))
    return table.frame.where(reduce(Column.__or__, has_value, F.isnotnull("fault")))


def _parse_attributes(rows: DataFrame) -> DataFrame:
    """Convert the attributes to trimmed strings. A nested value becomes JSON, and a list of names gives its first."""
    for column in filter(is_attribute, rows.columns):
        value, data_type = F.col(column), rows.schema[column].dataType
        if column == NAME and isinstance(data_type, ArrayType):
            value, data_type = F.get(value, 0), data_type.elementType
        text = F.to_json(value) if isinstance(data_type, NESTED_TYPES) else _trim_field(value)
        rows = rows.withColumn(column, F.make_valid_utf8(text))
    return rows


def _list_id_columns(rows: DataFrame) -> list[str]:
    return [column for column in ("user_id", "venue_id") if column in rows.columns]


def _parse_names(rows: DataFrame, table: RawTable) -> DataFrame:
    """Convert the ids and `category` to trimmed strings, with null for a missing value."""
    id_columns = _list_id_columns(rows)
    rows = _parse_category(rows, table).withColumns({column: _trim_field(F.col(column)) for column in id_columns})
    ids = {column: _normalize_name(column, MISSING_VALUES) for column in id_columns}
    return rows.withColumns(ids | {"category": _normalize_name("category", MISSING_CATEGORIES)})


def _parse_category(rows: DataFrame, table: RawTable) -> DataFrame:
    if "category" not in rows.columns:
        return rows.withColumn("category", F.lit(None).cast("string"))
    is_nested = isinstance(rows.schema["category"].dataType, NESTED_TYPES)
    text = F.to_json("category") if is_nested else _trim_field(F.col("category"))
    rows, name = extract_first_category(rows.withColumn("category", text)), _trim_field(F.col("category"))
    if table.category_names:
        names_by_id = F.create_map(*(F.lit(value) for pair in table.category_names.items() for value in pair))
        name = F.coalesce(names_by_id[strip_zero_fraction(name)], name)
    return rows.withColumn("category", name)


def _validate_ids(rows: DataFrame) -> DataFrame:
    """Positions and POIs may have no `venue_id` column. It is then null in every row, which is no fault."""
    id_columns = _list_id_columns(rows)
    if "venue_id" not in id_columns:
        rows = rows.withColumn("venue_id", F.lit(None).cast("string"))
    name_columns, venue_id, fault = sorted({*id_columns, "venue_id", "category"}), F.col("venue_id"), F.col("fault")
    # The byte length is known without a scan, so it is tested first.
    is_too_long = (F.greatest(*map(F.octet_length, name_columns)) > MAX_NAME_CHARACTERS) & (
        F.greatest(*map(F.length, name_columns)) > MAX_NAME_CHARACTERS
    )
    id_fault = (
        F.when(reduce(Column.__or__, map(F.isnull, id_columns), F.lit(False)), Reason.MISSING_ID)
        .when(is_too_long, Reason.NAME_TOO_LONG)
        .when(reduce(Column.__or__, map(_is_rounded_id, id_columns), F.lit(False)), Reason.ROUNDED_ID)
        .when(venue_id == BRIGHTKITE_NULL_ID, Reason.BRIGHTKITE_NULL_ID)
        .when(venue_id.startswith("-1") & venue_id.rlike(r"^-1([.,]0+)?$"), Reason.NOISE_ID)
    )
    # A truncated row may end inside a multi-byte character.
    is_undecodable = F.concat_ws("", *name_columns).contains(REPLACEMENT_CHARACTER)
    is_garbled = (is_undecodable & ~fault.eqNullSafe(Reason.TRUNCATED_ROW)) | fault.eqNullSafe(Reason.INVALID_JSON)
    return rows.withColumns({"is_garbled": is_garbled, "fault": F.coalesce(fault, id_fault)})


def _trim_field(field: Column) -> Column:
    return F.btrim(field.cast("string"), F.lit(WHITESPACE))


def _normalize_name(column: str, missing_values: tuple[str, ...]) -> Column:
    is_short = F.octet_length(column) <= max(map(len, missing_values))
    return F.when(~(is_short & F.lower(column).isin(*missing_values)), strip_zero_fraction(F.col(column)))


def strip_zero_fraction(text: Column) -> Column:
    """Turn `7.0` into `7`: pandas writes an integer column as floats once it has a missing value."""
    return F.when(text.endswith(".0"), F.regexp_replace(text, r"^(-?\d+)\.0$", "$1")).otherwise(text)


def _is_rounded_id(column: str) -> Column:
    return F.col(column).contains("+") & F.col(column).rlike(r"^\d([.,]\d+)?[Ee]\+\d+$")
