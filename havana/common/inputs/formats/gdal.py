"""Opens a file for GDAL, through pyogrio, which loads on first use."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from havana.common.inputs.input_file import InputFile, create_damaged_file_error


@contextmanager
def open_gdal_source(file: InputFile, suffix: str) -> Iterator[Any]:
    """Yield the path of `file` if it is local and ends with its format's `suffix`, and else its content."""
    from pyogrio.errors import DataLayerError, DataSourceError

    # pyogrio parses a path as a URI.
    is_plain_path = (
        isinstance(file.path, Path) and file.path.suffix == suffix and not re.search("[!#?;]", str(file.path))
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's warnings name the file
            yield file.path if is_plain_path else file.read_bytes()
    except (DataLayerError, DataSourceError):
        raise create_damaged_file_error(file) from None
