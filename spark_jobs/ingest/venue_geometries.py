"""Lets a venue be a polygon or a line, which is located at a point on it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import shapely
from pyspark.sql import functions as F

from spark_jobs.ingest.raw_input import RawTable

HEX_PATTERN = r"^([0-9A-Fa-f]{2})+$"


def split_geometries(table: RawTable) -> RawTable:
    """Return `table` with `geometry`: the WKB of each shape other than a point. `point` then lies on that shape."""
    if "point" not in table.column_names:
        return replace(table, frame=table.frame.withColumn("geometry", F.lit(None).cast("binary")))
    point, is_binary = F.col("point"), dict(table.frame.dtypes)["point"] == "binary"
    text = F.hex(point) if is_binary else F.trim(point.cast("string"))
    wkb = point if is_binary else F.when(text.rlike(HEX_PATTERN), F.unhex(text))
    wkt = F.when(wkb.isNull(), F.regexp_replace(text, "(?i)^SRID=4326;", ""))
    parse = F.arrow_udf(_parse_shapes, "geometry binary, point string")  # type: ignore[call-overload]
    frame = table.frame.withColumn("shape", parse(wkb, wkt))
    frame = frame.withColumns({"point": F.coalesce("shape.point", text), "geometry": F.col("shape.geometry")})
    return replace(table, frame=frame.drop("shape"))


def _parse_shapes(wkb: pa.Array, wkt: pa.Array) -> pa.Array:
    """Return nulls for a point and for an invalid value, which `parse_coordinates` then handles."""
    shapes = np.where(
        wkb.is_valid(),
        shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="ignore"),
        shapely.from_wkt(wkt.to_numpy(zero_copy_only=False), on_invalid="ignore"),
    )
    shapes[(shapely.get_type_id(shapes) == shapely.GeometryType.POINT) | shapely.is_empty(shapes)] = None
    shapes = shapely.force_2d(shapes)
    points = shapely.to_wkb(shapely.point_on_surface(shapes), hex=True)
    arrays = [pa.array(shapely.to_wkb(shapes), pa.binary()), pa.array(points, pa.string())]
    return pa.StructArray.from_arrays(arrays, ["geometry", "point"])
