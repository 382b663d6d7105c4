"""A venue's location is near its own check-ins, and one id never merges distant venues."""

import pytest

from havana.common.inputs.rejection_reasons import Reason
from havana.errors import UserError
from spark_jobs.ingest.venue_summary import summarize_venues
from tests.spark_jobs.ingest.csv_rows import AUSTIN, write_csv

CHICAGO, SEATTLE = "41.8781,-87.6298", "47.6062,-122.3321"


def write_checkins(path, locations_by_venue, extra_lines=()):
    lines = [
        f"user{index},{venue},2021-05-03T17:00Z,{location}"
        for venue, locations in locations_by_venue.items()
        for index, location in enumerate(locations)
    ]
    return write_csv(path, "user_id,venue_id,time,latitude,longitude", [*lines, *extra_lines])


def test_locates_venue_near_its_observations(spark):
    # The observations as (latitude, longitude, rows), and the expected location.
    cases = {
        "jitter": ([(30.0, -97.0, 1), (30.002, -97.002, 1)], (30.001, -97.001)),
        "antimeridian": ([(-16.8, 179.9999, 1), (-16.8, -179.9999, 1)], (-16.8, 180)),
        "east of the antimeridian": ([(-16.8, 179.999, 1), (-16.8, -179.997, 1)], (-16.8, -179.999)),
        "prime meridian": ([(51.5, -0.001, 1), (51.5, 0.003, 1)], (51.5, 0.001)),
        "three towns": ([(30.0, -97.2, 1), (30.1, -97.0, 1), (30.5, -97.3, 1)], (30.0, -97.2)),
        "majority": ([(30.0, -97.0, 3), (30.4, -97.4, 2)], (30.0, -97.0)),
        "no coordinates": ([(None, None, 1)], (None, None)),
    }
    records = [(venue, *point, None) for venue, (points, _) in cases.items() for point in points]
    records += [("two towns", 30.0, -97.0, 2, None), ("two towns", 30.4, -97.4, 2, None)]
    schema = "venue_id string, latitude double, longitude double, rows long, category string"
    venues = summarize_venues(spark.createDataFrame(records, schema)).collect()
    locations = {row.venue_id: (row.latitude, row.longitude) for row in venues}
    assert locations.pop("two towns") in [(30.0, -97.0), (30.4, -97.4)]
    assert locations == {venue: pytest.approx(expected, abs=1e-9) for venue, (_, expected) in cases.items()}


def test_rejects_only_distant_rows(read, tmp_path):
    locations_by_venue = {
        "cafe": [AUSTIN] * 40 + [CHICAGO] * 2,
        "yellowstone": ["44.13,-110.67", "45.03,-110.71", "44.66,-111.10", "44.49,-110.00"],
        "fiji": ["-16.8,179.9999", "-16.8,-179.9999"],
        "duplicate": [AUSTIN],
    }
    duplicate = f"user0,duplicate,2021-05-03T17:00Z,{SEATTLE}"
    checkins = read(write_checkins(tmp_path / "a.csv", locations_by_venue, [duplicate]))
    assert [(row.reason, row.value) for row in checkins.read_rejected_rows().collect()] == [
        (Reason.DISTANT_LOCATION, "cafe")
    ] * 2
    rows = checkins.frame.collect()
    assert len(rows) == sum(row.rows for row in checkins.venue_observations.collect()) == 47
    assert {f"{row.latitude},{row.longitude}" for row in rows if row.venue_id in ("cafe", "duplicate")} == {AUSTIN}


@pytest.mark.long
def test_refusal_names_venue_in_two_cities(read, tmp_path):
    path = write_checkins(tmp_path / "a.csv", {"cafe": [AUSTIN, CHICAGO] * 3, "shop": [AUSTIN] * 18})
    with pytest.raises(UserError, match=r"3 with a venue id that is also used over 100 km away. For example: 'cafe'"):
        read(path)


def test_rejects_conflicting_rows_of_venue_table(read, tmp_path):
    path = write_checkins(tmp_path / "a.csv", {"cafe": ["30.3,-97.7"], "shop": [","]})
    lines = [f"cafe,{AUSTIN}", f"cafe,{CHICAGO}", f"shop,{AUSTIN}", "bar,secret,1"]
    venue_table = write_csv(tmp_path / "v.csv", "venue_id,latitude,longitude", lines)
    checkins = read(path, venues=[str(venue_table)], max_rejected_share=0.9)
    assert {row.venue_id: row.latitude for row in checkins.frame.collect()} == {"cafe": 30.3, "shop": 30.2672}
    assert checkins.venue_table_reasons == {Reason.DISTANT_LOCATION: 2, Reason.INVALID_COORDINATES: 1}
    assert sorted(row.value for row in checkins.read_rejected_rows().collect()) == ["######", "cafe", "cafe"]
