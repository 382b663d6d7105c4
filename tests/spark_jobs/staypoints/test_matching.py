import geopandas
import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from havana.config.settings import Config
from havana.errors import UserError
from spark_jobs.staypoints.matching import match_tile
from tests.oracle import read_table
from tests.spark_jobs.staypoints.helpers import convert_to_position, create_stays


def create_point(east_m, north_m=0):
    position = convert_to_position(east_m, north_m)
    return shapely.Point(position["longitude"], position["latitude"])


def create_square(east_m, half_width_m):
    corners = create_point(east_m - half_width_m, -half_width_m), create_point(east_m + half_width_m, half_width_m)
    return shapely.MultiPoint(corners).envelope


def write_osm_extract(path):
    corners = create_square(6000, 150).exterior.coords[:4]
    nodes = [(create_point(5000), {"shop": "car_repair", "name": "Garage"}), (create_point(5020), {"amenity": "bench"})]
    with osmium.SimpleWriter(path) as writer:
        for number, (point, tags) in enumerate([*nodes, *((shapely.Point(corner), {}) for corner in corners)], 1):
            writer.add_node(osmium.osm.mutable.Node(id=number, location=(point.x, point.y), tags=tags))
        writer.add_way(osmium.osm.mutable.Way(id=9, nodes=[3, 4, 5, 6, 3], tags={"office": "yes", "name": "Campus"}))


def write_poi_tables(directory):
    """Return the paths of one table per format."""
    pd.DataFrame([{"name": "Diner", "category": "Food", **convert_to_position(0)}]).to_csv(directory / "no-ids.csv")
    mall = {"id": ["m1", "m2"], "name": ["Mall", "Shop"], "category": "Shopping"}
    shapes = [create_square(1000, 200), create_point(1100)]
    geopandas.GeoDataFrame(mall, geometry=shapes, crs=4326).to_crs(3857).to_parquet(directory / "mall.parquet")
    park = {"id": ["p1"], "name": "Park", "category": "Outdoors"}
    geopandas.GeoDataFrame(park, geometry=[create_square(3000, 300)], crs=4326).to_file(directory / "park.geojson")
    overture = {"id": ["08f4"], "names": [{"primary": "Inn"}], "categories": [{"primary": "hotel"}]}
    pq.write_table(pa.table(overture | {"geometry": [create_point(4000).wkb]}), directory / "overture.parquet")
    write_osm_extract(directory / "city.osm.pbf")
    return sorted(directory.iterdir())


@pytest.mark.long
def test_stays_take_the_pois_of_every_format_except_at_home(build, tmp_path):
    (tmp_path / "pois").mkdir()
    expected = {
        10: ("Diner", "Food"),
        850: ("Mall", "Shopping"),
        1105: ("Shop", "Shopping"),
        3250: ("Park", "Outdoors"),
        4040: ("Inn", "hotel"),
        5020: ("Garage", "car repair"),
        6100: ("Campus", "office"),
    }
    visits = [
        (f"guest-{n}", 12 + index, 0.5, east_m) for index, east_m in enumerate(expected) for n in range(index + 1)
    ]
    nights = [("resident", 23 + 24 * day, 8, -30) for day in range(3)]  # 30 m from the diner
    work = [("resident", 33 + 24 * day, 7, 9000) for day in range(2)]
    work += [("employee", 33 + 24 * day, 7, 6100) for day in range(2)]  # inside a polygon
    create_stays(*visits, *nights, *work, ("walker", 12, 1, 4070)).to_csv(tmp_path / "stays.csv", index=False)
    views = build(tmp_path / "stays.csv", config=Config(input={"venues": write_poi_tables(tmp_path / "pois")}))

    venues = read_table(views, "venues")
    pois, clusters = venues[venues.name.notna()].sort_values("checkins"), venues[venues.name.isna()]
    assert list(zip(pois.name, pois.category, strict=True)) == list(expected.values())
    assert pois.checkins.tolist() == [1, 2, 3, 4, 5, 6, 9]
    assert pois.venue_id.tolist()[1:] == ["m1", "m2", "p1", "08f4", "node/1", "way/9"]
    assert pois.private_place.fillna("").tolist() == [""] * 6 + ["work"]
    assert dict(zip(clusters.checkins, clusters.private_place.fillna(""), strict=True)) == {1: "", 2: "work", 3: "home"}


@pytest.mark.long
def test_pois_of_another_area_are_refused(run_staypoints, tmp_path):
    create_stays(("a", 12, 1, 0)).to_csv(tmp_path / "stays.csv", index=False)
    (tmp_path / "pois.csv").write_text("id,lat,lon\n1,48.1,11.5\n")
    with pytest.raises(UserError, match=r"no stay is within 50 m of a venue of .*pois\.csv"):
        run_staypoints(tmp_path / "stays.csv", venues=[tmp_path / "pois.csv"])


def test_more_stays_reach_their_poi_than_the_nearest_in_any_row_order():
    rng = np.random.default_rng(0)
    pois, users = rng.uniform(0, 400, (200, 2)), rng.integers(0, 100, 3000)
    targets = rng.integers(0, 200, (100, 6))[users, rng.integers(0, 6, 3000)]  # each user returns to six POIs
    distances_m = np.linalg.norm((pois[targets] + rng.normal(0, 10, (3000, 2)))[:, None] - pois, axis=2)
    stays, venues = np.nonzero(distances_m < 50)
    columns = {"stay_id": stays, "instant": stays, "user": users[stays], "venue_id": venues.astype(str)}
    candidates = pa.table(columns | {"distance_m": distances_m[stays, venues], "density": np.ones(len(stays))})
    matches = match_tile(candidates).sort_by("stay_id")
    accuracy = (matches["venue_id"].to_numpy() == targets.astype(str)).mean()
    assert accuracy > (distances_m.argmin(axis=1) == targets).mean() + 0.05
    assert match_tile(candidates.take(rng.permutation(len(stays)))).sort_by("stay_id") == matches
