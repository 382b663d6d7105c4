"""A venue gets its name and its kept columns, and never a value that describes a user."""

import json

import pytest

from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.config.input import InputConfig
from havana.errors import UserError
from spark_jobs.ingest.attribute_checks import Exclusion, find_excluded_columns
from spark_jobs.ingest.attributes import add_attributes
from spark_jobs.ingest.loading import load_checkins
from spark_jobs.ingest.summary import add_excluded_names, describe_inputs
from spark_jobs.runtime.session import materialize
from tests.spark_jobs.ingest.csv_rows import AUSTIN, write_csv

FIRST_NAMES = ["Maria", "Maria", "Wei", "Ali", "Sam"]
# Pairs of a user and a venue.
VISIT_PATTERNS = {
    "dense": [(user, (user + offset) % 20) for user in range(20) for offset in range(4)],
    "one user per venue": [(venue // 3, venue) for venue in range(60)],
    "one venue per user": [(user, user // 3) for user in range(60)],
    "only namesakes meet": [(venue // 3, venue) for venue in range(60)] + [(1, 0), (5, 1), (6, 2)],
    "few repeats": [(index, index) for index in range(60)] + [(0, 2), (3, 4)],
}


def find_exclusions(spark, rows, attribute="name"):
    """Return the exclusions by file, for `rows` of file, user id, venue id, category and value."""
    schema = "attribute string, file int, user_id string, venue_id string, category string, value string"
    values = materialize(spark.createDataFrame([(attribute, *row) for row in rows], schema))
    venues = spark.createDataFrame([("labelled elsewhere", "Park")], "venue_id string, category string")
    exclusions = find_excluded_columns(values, venues, len({row[0] for row in rows}))
    return {file: reason for (file, _), reason in exclusions.items()}


def read_attributes(spark, paths, **settings):
    config = InputConfig(**settings)
    checkins, plan = load_checkins(spark, plan_inputs(list_inputs(list(map(str, paths))), config), config)
    venues = checkins.venue_observations.select("venue_id", "category").distinct()
    venues, excluded_names = add_attributes(venues, checkins, plan, config.keep_columns)
    descriptions = add_excluded_names(describe_inputs(plan, checkins.time_forms), plan, excluded_names)
    return {venue_id: tuple(values) for venue_id, _, *values in venues.collect()}, checkins, descriptions


def write_checkins(path, header, rows):
    lines = [f"{user},{venue},2021-05-03T17:{minute:02}Z,{AUSTIN},{values}" for user, venue, minute, values in rows]
    return write_csv(path, f"user_id,venue_id,time,latitude,longitude,{header}", lines)


def test_excludes_names_that_do_not_describe_the_venue(spark):
    cases = {
        "venue": (lambda user, venue: f"Cafe {venue}", None),
        "chain": (lambda user, venue: "Starbucks" if venue % 2 else f"Cafe {venue}", None),
        "full name": (lambda user, venue: f"Person {user}", Exclusion.FOLLOWS_USER),
        "first name": (lambda user, venue: FIRST_NAMES[user % 5], Exclusion.FOLLOWS_USER),
    }
    rows, expected = [], {}
    for pairs in VISIT_PATTERNS.values():
        for get_name, reason in cases.values():
            expected[file := len(expected)] = reason
            rows += [
                (file, f"u{file}-{user}", f"v{file}-{venue}", None, get_name(user, venue)) for user, venue in pairs
            ]
    for row, reason in {
        ("7", "a", None, "7.0"): Exclusion.COPIES_USER_ID,
        ("ann", "b", None, "b"): Exclusion.COPIES_VENUE_ID,
        ("bob", "c", "Food", "food"): Exclusion.COPIES_CATEGORY,
        ("eve", "labelled elsewhere", None, "Park"): Exclusion.COPIES_CATEGORY,
    }.items():
        expected[file := len(expected)] = reason
        rows.append((file, *row))
    assert find_exclusions(spark, rows) == {file: reason for file, reason in expected.items() if reason}


@pytest.mark.parametrize("is_personal", [False, True])
def test_files_of_one_user_are_judged_together(spark, is_personal):
    """A city is constant for each user too. The last file has one row, which shares nothing with the others."""
    rows = [
        (user, f"u{user}", f"v{venue}", None, f"{user}@example.org" if is_personal else "Austin")
        for user, venue in [*VISIT_PATTERNS["dense"], (20, 20)]
    ]
    assert len(find_exclusions(spark, rows, "kept_0")) == 21 * is_personal


@pytest.mark.long
def test_chooses_one_value_per_venue(spark, tmp_path):
    rows = [
        *[("ann", "votes", 0, "Cafe\u0301  Roma,"), ("bob", "votes", 1, "Café Roma,"), ("eve", "votes", 2, "Bar,")],
        *[("ann", "tie", 3, "B,1 Main St"), ("ann", "tie", 3, "A,NULL")],
        *[("ann", "table", 4, "Old,2 Main St"), ("bob", "table", 5, "Old,2 Main St")],
        *[("ann", "own id", 6, "ANN,ann"), ("ann", "other id", 7, "bob,eve"), ("7", "missing", 8, "N/A,")],
        *[("bob", "real name", 9, "Nan,7"), ("eve", "real name", 10, "Nan,7")],
    ]
    named = write_checkins(tmp_path / "a.csv", "name,Street.Address", rows)
    named.write_text(named.read_text() + ",,,,,A footer,\n")
    rows = [("zoe", venue, 0, "Zoe Secret,") for venue in ("missing", "own id", "tie")]
    personal = write_checkins(tmp_path / "b.csv", "name,Street.Address", rows)
    records = [{"id": "table", "names": {"primary": "東京"}}, {"id": "votes", "names": {"primary": " "}}]
    (tmp_path / "v.jsonl").write_text("\n".join(map(json.dumps, records)))

    settings = {"venues": [tmp_path / "v.jsonl"], "keep_columns": "street.address"}
    attributes, checkins, descriptions = read_attributes(spark, [named, personal], **settings)
    assert attributes == {
        "votes": ("Café Roma", None),
        "tie": ("A", "1 Main St"),
        "table": ("東京", "2 Main St"),
        "real name": ("Nan", "7"),
        **dict.fromkeys(["own id", "other id", "missing"], (None, None)),
    }
    assert (checkins.duplicates, checkins.reasons) == (1, {})
    assert [(entry["columns"].get("name"), entry.get("excluded_columns")) for entry in descriptions] == [
        ("name", None),
        (None, {"name": Exclusion.FOLLOWS_USER}),
        ("names.primary", None),
    ]


@pytest.mark.long
@pytest.mark.parametrize(("name", "message"), [("email", "follows the user"), ("mayor", "holds user ids")])
def test_refuses_kept_column_that_describes_users(spark, tmp_path, name, message):
    rows = [(user, f"v{venue}", 0, f"{user}@example.org,{venue}") for user, venue in VISIT_PATTERNS["dense"]]
    with pytest.raises(UserError, match=f"'{name}', but .*{message}"):
        read_attributes(spark, [write_checkins(tmp_path / "a.csv", "email,mayor", rows)], keep_columns=name)
