"""The places in an OpenStreetMap extract (.osm.pbf), as a venue table."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats.gdal import open_gdal_source
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import InputOptions, Layout

SCHEMA = pa.schema({"venue_id": pa.string(), "category": pa.string(), "name": pa.string(), "point": pa.binary()})
# An object with one of these tags is a place, and the first gives its category. None stands for any value.
PLACE_TAGS = dict.fromkeys(["amenity", "shop", "tourism", "leisure", "healthcare", "office", "craft", "historic"]) | {
    "railway": ("station", "halt"),
    "aeroway": ("aerodrome", "terminal"),
    "public_transport": ("station",),
}
# Nobody stays for these, and they would take the visits of the places beside them.
IGNORED_VALUES = (
    *("no", "vacant", "bench", "waste_basket", "waste_disposal", "recycling", "post_box", "letter_box", "telephone"),
    *("vending_machine", "atm", "drinking_water", "fountain", "clock", "grit_bin", "shelter", "toilets"),
    *("bicycle_parking", "motorcycle_parking", "parking_space", "parking_entrance", "picnic_table", "information"),
    *("artwork", "memorial", "boundary_stone", "wayside_cross", "wayside_shrine", "outdoor_seating"),
)


def detect_layout(file: InputFile, options: InputOptions) -> Layout:
    return match_columns(file, Layout("osm", "OpenStreetMap", tuple(SCHEMA.names)), options).with_schema(SCHEMA)


def read_batches(file: InputFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """Yield the nodes and areas that are places, with ids such as `node/1`, `way/2` and `relation/3`."""
    import pyogrio

    for layer in ("points", "multipolygons"):
        with open_gdal_source(file, ".pbf") as source, pyogrio.open_arrow(source, layer, use_pyarrow=True) as opened:
            for batch in opened[1]:
                columns = [_format_ids(batch), _extract_categories(batch), batch["name"], batch["wkb_geometry"]]
                places = pa.record_batch(columns, names=SCHEMA.names)
                yield places.filter(places["category"].is_valid())


def _format_ids(batch: pa.RecordBatch) -> pa.Array:
    id_columns = (
        {"way": "osm_way_id", "relation": "osm_id"} if "osm_way_id" in batch.schema.names else {"node": "osm_id"}
    )
    return pc.coalesce(*(pc.binary_join_element_wise(kind, batch[name], "/") for kind, name in id_columns.items()))


def _extract_categories(batch: pa.RecordBatch) -> pa.Array:
    """Return the value of each object's first place tag, or its key for `yes`, or null."""
    categories = []
    for key, allowed_values in PLACE_TAGS.items():
        # GDAL gives some tags a column, and lists the others as "key"=>"value".
        if key in batch.schema.names:
            tags = batch[key]
        else:
            tags = pc.struct_field(pc.extract_regex(batch["other_tags"], f'(?:^|,)"{key}"=>"(?P<tag>[^"]*)'), "tag")
        values = pc.replace_substring_regex(tags, ";.*", "")
        is_listed = pc.is_in(values, pa.array(allowed_values or IGNORED_VALUES))
        is_place = is_listed if allowed_values else pc.invert(is_listed)
        categories.append(pc.if_else(is_place, pc.if_else(pc.equal(values, "yes"), key, values), None))
    return pc.replace_substring(pc.coalesce(*categories), "_", " ")
