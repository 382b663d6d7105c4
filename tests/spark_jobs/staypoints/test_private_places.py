from spark_jobs.staypoints.private_places import add_private_places
from tests.spark_jobs.staypoints.helpers import create_stays


def test_marks_only_venues_that_few_residents_or_workers_dominate(spark):
    stays = {
        "home with guests": [("a", 23, 8), *((f"guest-{n}", 19, 1) for n in range(5))],
        "place-beside-the-home": [("a", 47, 2), ("guest-0", 43, 0.5), ("guest-1", 43, 0.5)],
        "office": [("a", 9 + 24 * day, 5) for day in (3, 4)],
        "weekend hobby": [("b", 9 + 24 * day, 7) for day in (5, 6)],
        "hotel": [(f"tourist-{n}", 23, 8) for n in range(5)],
        "cafe with a barista": [("c", 9, 8), *((f"customer-{n}", 12, 1) for n in range(9))],
        "bar": [("d", 23, 3)],
        "first home": [("e", 23 + 24 * day, 8) for day in range(5)],
        "second home": [("e", 23 + 24 * 5, 8)],
        "club": [("e", 23 + 24 * day, 3) for day in (6, 7)],
    }
    venue_ids = [name for name, rows in stays.items() for _ in rows]
    rows = create_stays(*((*row, 0) for rows in stays.values() for row in rows)).assign(venue_id=venue_ids)
    rows["instant"] = rows.started_at.dt.as_unit("us").astype("int64")
    rows["dwell_s"] = (rows.finished_at - rows.started_at).dt.total_seconds()
    checkins = spark.createDataFrame(rows[["user_id", "venue_id", "instant", "dwell_s"]])
    venues = spark.createDataFrame(
        [(name, "America/Chicago", 30.0, -97.0) for name in stays], ["venue_id", "time_zone", "latitude", "longitude"]
    )
    marked = add_private_places(venues, checkins).dropna().collect()
    assert {row.venue_id: row.private_place for row in marked} == {
        "first home": "home",
        "second home": "home",
        "home with guests": "home",
        "place-beside-the-home": "home",
        "office": "work",
    }
