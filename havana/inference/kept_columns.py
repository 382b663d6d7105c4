"""The input columns that --keep-columns copies into the predictions and the review lists."""

import pyarrow as pa

from havana.common.venue_attributes import choose_output_names
from havana.data.views import Views
from havana.errors import log


def read_kept_columns(views: Views, has_taxonomy: bool, is_masked: bool) -> dict[str, pa.ChunkedArray]:
    """Return the kept columns of `views` by their names in the outputs, in venue index order.

    A taxonomy and --mask-coordinates may both be given after the build, so their rules are applied again here.
    """
    omitted = views.manifest.get("kept_location_columns", []) if is_masked else []
    if omitted:
        log.warning("warning: --mask-coordinates leaves out the kept columns %s.", ", ".join(omitted))
    names = [name for name in views.kept_columns if name not in omitted]
    output_names = choose_output_names(names, has_taxonomy).values()
    return dict(zip(output_names, views.read_venues(*names).columns, strict=True)) if names else {}


def append_columns(table: pa.Table, columns: dict[str, pa.ChunkedArray]) -> pa.Table:
    """Return `table` followed by `columns`, which have one value per row."""
    return pa.table(table.columns + list(columns.values()), table.column_names + list(columns))
