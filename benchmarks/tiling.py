"""Makes timing input of any size, by repeating one city's check-ins across Florida, California and Texas.

usage: python benchmarks/tiling.py CITY_CSV OUTPUT_CSV SCALE

Scale 1 has the paper's 6,170,378 check-ins. Each tile has its own users and venues, so trajectories and skew are
realistic. All tiles have the same labels, so the result is unsuitable for measuring accuracy.
"""

import sys
from collections.abc import Iterator
from math import ceil
from pathlib import Path

import duckdb
import numpy as np

CHECKINS_AT_SCALE_1 = {"FL": 859_984, "CA": 2_249_070, "TX": 3_061_324}
# The southwest and northeast corners, as latitude and longitude, of an inland box for the centers of the tiles.
CENTER_BOUNDS = {
    "FL": ((27.0, -81.7), (28.6, -81.3)),
    "CA": ((34.4, -119.2), (36.2, -117.4)),
    "TX": ((30.2, -101.0), (32.8, -95.5)),
}
TILE_QUERY = """
select city.* exclude (row_index) replace (
    prefix || user_id as user_id,
    prefix || venue_id as venue_id,
    round(latitude::double - (select median(latitude::double) from city) + center_latitude, 7) as latitude,
    round(longitude::double - (select median(longitude::double) from city) + center_longitude, 7) as longitude
)
from tiles join city on row_index < row_count
order by tile_index, row_index
"""


def plan_tiles(city_row_count: int, scale: float) -> Iterator[tuple[str, int, float, float]]:
    """Yield each tile's id prefix, its row count, and the latitude and longitude of its center."""
    rng = np.random.default_rng(0)
    for state, full_count in CHECKINS_AT_SCALE_1.items():
        state_count = round(full_count * scale)
        for index in range(ceil(state_count / city_row_count)):
            latitude, longitude = rng.uniform(*CENTER_BOUNDS[state]).tolist()
            yield f"{state}{index}-", min(city_row_count, state_count - index * city_row_count), latitude, longitude


def write_tiled_checkins(city_path: Path, output_path: Path, scale: float) -> None:
    with duckdb.connect() as database:
        database.read_csv(str(city_path), all_varchar=True).select("*, row_number() over () - 1 row_index").create(
            "city"
        )
        database.execute(
            "create table tiles "
            "(tile_index int, prefix text, row_count int, center_latitude double, center_longitude double)"
        )
        tiles = [(index, *tile) for index, tile in enumerate(plan_tiles(len(database.table("city")), scale))]
        database.executemany("insert into tiles values (?, ?, ?, ?, ?)", tiles)
        database.sql(TILE_QUERY).write_csv(str(output_path))


def write_named_checkins(checkins_path: Path, names: list[str], output_path: Path) -> None:
    """Copy the check-ins with a different `name` for each venue: one of `names`, followed by a word of another."""
    names = sorted(set(names))
    words = sorted({word for name in names for word in name.split() if word.isalpha()})
    with duckdb.connect() as database:
        database.read_csv(str(checkins_path), all_varchar=True).create("checkins")
        venues = database.sql("select distinct venue_id from checkins order by hash(venue_id)").df()
        repeats, name_indices = np.divmod(np.arange(len(venues)), len(names))
        word_indices = (np.random.default_rng(0).integers(len(words), size=len(names))[name_indices] + repeats) % len(
            words
        )
        venues["name"] = [f"{names[name]} {words[word]}" for name, word in zip(name_indices, word_indices, strict=True)]
        database.register("venues", venues)
        database.sql("from checkins join venues using (venue_id) order by checkins.rowid").write_csv(str(output_path))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    write_tiled_checkins(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
