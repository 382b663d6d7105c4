"""The format and columns of an input file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Self

import pyarrow as pa

from havana.common.venue_attributes import is_attribute

SAMPLE_ROWS = 100
TIME_OF_DAY_PATTERN = re.compile(r"\d:\d\d|(?<![\w.])1\d{9}(\d{3}){0,2}\b")  # or an epoch
TIME_PATTERN = re.compile(rf"{TIME_OF_DAY_PATTERN.pattern}|\d[-/.]\d\d?[-/.]\d")

FieldPath = tuple[str, ...]  # a column's name, then the names of the nested fields


class InputOptions(Protocol):
    """The settings of `InputConfig` that affect how files are opened."""

    @property
    def columns(self) -> Mapping[Any, str]: ...
    @property
    def venues(self) -> Sequence[str]: ...
    @property
    def keep_columns(self) -> Sequence[str]: ...
    @property
    def encoding(self) -> str | None: ...
    @property
    def utc(self) -> bool: ...
    @property
    def local_time(self) -> bool: ...
    @property
    def since(self) -> str | None: ...
    @property
    def input_kind(self) -> str | None: ...


@dataclass(frozen=True)
class Dialect:
    """How a text file or a sheet is divided into rows and fields."""

    separator: str = ""
    is_quoted: bool = True
    header_rows: tuple[tuple[str, ...], ...] = ()  # the title rows and the header. Empty if there is no header
    # These take a scan of the whole file.
    has_multiline_fields: bool = False
    has_backslash_escapes: bool = False
    has_truncated_row: bool = False


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts are read together.

    Attributes:
        format: Selects the reader. `table` is a view in the Spark session.
        title: The format's name in logs.
        names: The stored columns. Nested ones are joined by dots.
        partition_keys: The Hive partition columns that the file does not store.
        column_indices: Each canonical column, with its index in `names` followed by `partition_keys`.
        contains_times: Whether most sampled rows hold a time, in any column.
        is_numbered: Whether it has no header and no published layout, so that --columns may give numbers.
        category_names: Pairs of category id and name, if the file stores ids.
        encoding: Of text formats.
        dialect: Of delimited text and sheets.
        field_paths: Of nested formats, for each of `names`.
        schema: Of Arrow formats, the canonical columns as they are passed to Spark.
        crs: The coordinate reference system of the geometry, unless that is WGS84.
        venue_id_dtypes: Of typed formats, the pandas dtypes through which a venue id is cast back from text.
    """

    format: Literal[
        "csv", "sheet", "json", "json_document", "parquet", "geopackage", "delta", "table", "gpx", "plt", "osm"
    ]
    title: str
    names: tuple[str, ...]
    partition_keys: tuple[str, ...] = ()
    column_indices: tuple[tuple[str, int], ...] = ()
    contains_times: bool = field(default=True, compare=False)
    is_numbered: bool = False
    category_names: tuple[tuple[str, str], ...] = ()
    encoding: str = "utf-8"
    dialect: Dialect = Dialect()
    field_paths: tuple[FieldPath, ...] = ()
    schema: pa.Schema | None = None
    crs: str | None = None
    venue_id_dtypes: tuple[str, ...] = ()

    @property
    def columns(self) -> dict[str, str]:
        """The name that each canonical column has in the file or its path."""
        return {column: (self.names + self.partition_keys)[index] for column, index in self.column_indices}

    @property
    def stored_indices(self) -> dict[str, int]:
        """The index in `names` of each canonical column that the file itself stores."""
        return {column: index for column, index in self.column_indices if index < len(self.names)}

    @property
    def parsed_columns(self) -> set[str]:
        """The canonical columns other than attributes. Only these tell what a file holds."""
        return {column for column in self.columns if not is_attribute(column)}

    @property
    def parsed_indices(self) -> dict[str, int]:
        """`stored_indices` without attributes. Only these tell whether a record is malformed."""
        return {column: index for column, index in self.stored_indices.items() if not is_attribute(column)}

    @property
    def has_known_header(self) -> bool:
        """Whether `names` is certainly a header, and not the values of a check-in."""
        return not self.is_numbered and len(self.parsed_columns) >= 2

    @property
    def has_location(self) -> bool:
        return "point" in self.columns or self.columns.keys() >= {"latitude", "longitude"}

    @property
    def is_track(self) -> bool:
        return self.format in ("gpx", "plt")

    def with_schema(self, schema: pa.Schema) -> Self:
        """Return the layout of a format whose reader yields `schema`, with its stored columns."""
        fields = (schema.field(self.names[index]).with_name(column) for column, index in self.stored_indices.items())
        return replace(self, field_paths=tuple((name,) for name in self.names), schema=pa.schema(fields))

    def select_columns(self, columns: Collection[str]) -> Self:
        """Return the layout in which only these canonical `columns` are read."""
        schema = self.schema
        if schema and self.format not in ("json", "json_document", "table"):  # theirs describes the stored columns
            schema = pa.schema(field for field in schema if field.name in columns)
        indices = tuple(item for item in self.column_indices if item[0] in columns)
        return replace(self, column_indices=indices, schema=schema)


def contains_times(rows: Sequence[str], has_header: bool = True) -> bool:
    """Return whether at least half of the first `SAMPLE_ROWS` of `rows`, each as text, hold a date or a time.

    Unless `has_header`, a date alone does not count: a changelog and a table of daily totals hold dates too.
    """
    sample, pattern = rows[:SAMPLE_ROWS], TIME_PATTERN if has_header else TIME_OF_DAY_PATTERN
    return 2 * sum(bool(pattern.search(row)) for row in sample) >= len(sample) > 0


def flatten_schema(fields: pa.Schema | pa.StructType, parents: FieldPath = ()) -> dict[str, FieldPath]:
    """Return the path of each field that is not a struct, by its dotted name."""
    paths: dict[str, FieldPath] = {}
    for item in fields:
        path = (*parents, item.name)
        paths |= flatten_schema(item.type, path) if pa.types.is_struct(item.type) else {".".join(path): path}
    return paths
