"""Parses and validates a row's latitude and longitude, from two columns or from a point geometry."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from sedona.spark.sql.st_constructors import ST_GeomFromWKB
from sedona.spark.sql.st_functions import ST_X, ST_Y

from havana.common.inputs.rejection_reasons import Reason
from havana.common.names import MISSING_VALUES

WKT_POINT = r"^(?:SRID=4326;)?POINT ?Z? ?\( *(\S+) +([^ )]+)"
# In either byte order, with or without Z, or as PostGIS's EWKB with SRID 4326.
WKB_POINT = r"^(01(0100|E903)00[08]0|00[08]000(0001|03E9)|0101000020E6100000)[0-9A-F]{32}([0-9A-F]{16})?$"


def parse_coordinates(rows: DataFrame) -> DataFrame:
    """Return `rows` with `latitude` and `longitude` in degrees, and without `point`.

    Adds `location_fault`, a `Reason` or null, and the offending `location_value`. Missing coordinates are no fault
    yet, because a venue table may supply them.
    """
    has_point = "point" in rows.columns
    if has_point:
        rows = _extract_point_coordinates(rows)
    elif "latitude" not in rows.columns:
        rows = rows.withColumns(dict.fromkeys(["latitude", "longitude"], F.lit(None).cast("double")))
    rows = rows.withColumns({"y": _parse_degrees(rows, "latitude"), "x": _parse_degrees(rows, "longitude")})

    y, x = F.col("y"), F.col("x")
    y_text, x_text = F.col("latitude").cast("string"), F.col("longitude").cast("string")
    # Swapped coordinates of eastern North America stay in range, but lie in Antarctica.
    is_swapped = ((F.abs(y) > 90) & (F.abs(y) <= 180) & (F.abs(x) <= 90)) | ((y < -66) & x.between(17, 50))
    fault = (
        F.when((y.isNull() & _has_value(y_text)) | (x.isNull() & _has_value(x_text)), Reason.INVALID_COORDINATES)
        .when(y.isNull() | x.isNull(), None)
        .when(is_swapped, Reason.SWAPPED)
        .when((F.abs(y) > 90) | (F.abs(x) > 180), Reason.COORDINATES_OUT_OF_RANGE)
        .when((y == 0) & (x == 0), Reason.ZERO_COORDINATES)
    )
    if has_point:
        fault = F.when(F.col("is_other_geometry"), Reason.NOT_A_POINT).otherwise(fault)
    invalid_text = F.when(y.isNotNull() & (x.isNull() | (F.abs(x) > 180)), x_text).otherwise(y_text)
    location_value = F.when(F.col("location_fault").isNotNull(), invalid_text)
    return (
        rows.withColumn("location_fault", fault)
        .withColumns({"location_value": location_value, "latitude": y, "longitude": x})
        .drop("x", "y", "point", "is_other_geometry")
    )


def _extract_point_coordinates(rows: DataFrame) -> DataFrame:
    is_binary = dict(rows.dtypes)["point"] == "binary"
    text = F.hex("point") if is_binary else F.upper(F.trim(F.col("point").cast("string")))
    is_wkb, is_wkt = text.rlike(WKB_POINT), text.rlike(WKT_POINT)
    point = ST_GeomFromWKB(F.unhex(text))
    longitude, latitude = (
        F.when(is_wkb, coordinate.cast("string")).when(is_wkt, F.regexp_extract(text, WKT_POINT, group))
        for group, coordinate in enumerate([ST_X(point), ST_Y(point)], 1)
    )
    is_other_geometry = _has_value(text) & ~is_wkb & ~is_wkt
    return rows.withColumns({"longitude": longitude, "latitude": latitude, "is_other_geometry": is_other_geometry})


def _parse_degrees(rows: DataFrame, column: str) -> Column:
    number = F.col(column)
    if dict(rows.dtypes)[column] not in ("double", "float"):
        number = number.cast("string")
        # Degrees never reach 1,000, so a comma can only be a decimal separator.
        for old, new in ((",", "."), ("\u2212", "-"), ("\u00a0", "")):
            number = F.replace(number, F.lit(old), F.lit(new))
    return F.nanvl(number.try_cast("double"), F.lit(None))


def _has_value(text: Column) -> Column:
    return ~F.lower(F.trim(text)).isin(*MISSING_VALUES)
