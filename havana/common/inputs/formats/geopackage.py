"""The layers of a GeoPackage, read with GDAL through pyogrio, which loads on first use."""

from collections.abc import Iterator

import pyarrow as pa

from havana.common.inputs.formats.arrow_columns import detect_arrow_layout
from havana.common.inputs.formats.gdal import open_gdal_source
from havana.common.inputs.formats.geometry import parse_crs
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import SAMPLE_ROWS, InputOptions, Layout

# With times as text, each keeps its own offset or lack of one. The feature id may be the venue id.
READ_OPTIONS = {"datetime_as_string": True, "return_fids": True}
QGIS_STYLE_TABLE = "layer_styles"  # has an id and a time, but is no data


def detect_layouts(file: InputFile, options: InputOptions) -> dict[str, Layout]:
    """Return the layout of each layer, by its name."""
    import pyogrio

    layouts = {}
    with open_gdal_source(file, ".gpkg") as source:
        for layer, _ in pyogrio.list_layers(source):
            if layer == QGIS_STYLE_TABLE:
                continue
            info, sample = pyogrio.read_arrow(source, layer, max_features=SAMPLE_ROWS, **READ_OPTIONS)
            crs = {info["geometry_name"]: parse_crs(file, info["crs"])} if info["geometry_type"] else {}
            layouts[layer] = detect_arrow_layout(file, Layout("geopackage", "GeoPackage", ()), sample, crs, options)
    return layouts


def read_batches(file: InputFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    import pyogrio

    with (
        open_gdal_source(file, ".gpkg") as source,
        pyogrio.open_arrow(source, file.sheet, use_pyarrow=True, **READ_OPTIONS) as opened,
    ):
        yield from opened[1]
