"""The format of the file that `havana staypoints` writes. See docs/gps.md."""

from contextlib import suppress

import pyarrow as pa

from havana.errors import UserError, translate_os_errors
from havana.storage.parquet import read_metadata
from havana.storage.paths import StoragePath

KIND_KEY, KIND = b"havana.kind", b"staypoints"
SCHEMA = pa.schema(
    {
        "user": pa.string(),
        **dict.fromkeys(["started_at", "finished_at"], pa.timestamp("us", "UTC")),
        **dict.fromkeys(["latitude", "longitude"], pa.float64()),
        "venue_id": pa.string(),
    }
)


def check_staypoints_path(path: StoragePath) -> None:
    """Raise UserError unless `path` is a .parquet file that is absent, or that `havana staypoints` has written."""
    if path.suffix.lower() != ".parquet":
        raise UserError(f"--output is {path}, but must name a file that ends with .parquet.")
    if not path.exists():
        return
    with suppress(pa.ArrowException, OSError), translate_os_errors():  # raises on a transient error
        # pyarrow passes the metadata on to a table that is derived from this one.
        metadata = read_metadata(path)
        if (metadata.metadata or {}).get(KIND_KEY) == KIND and metadata.schema.names == SCHEMA.names:
            return
    raise UserError(f"{path} was not written by `havana staypoints`. Move it, or choose another --output.")
