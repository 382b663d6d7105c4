"""Every row is counted, and an invalid one is rejected with its reason."""

import json
import random
from collections import Counter

import duckdb
import pandas as pd
import pytest

from havana.common.inputs.rejection_reasons import Reason
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.errors import UserError
from spark_jobs.ingest.checkins import read_checkins
from spark_jobs.ingest.raw_input import RawFile, RawInput, RawTable

HEADER = "user_id,venue_id,time,latitude,longitude,category\n"
VALID_ROW = "secret,v,2021-05-03T17:00:00Z,30.2672,-97.7431,Food\n"
TIME, LOCATION = "2021-05-03T17:00:00Z", "30.2672,-97.7431"
# The text to replace in VALID_ROW, its replacement, the expected reason and the expected value.
INVALID_VALUES = [
    (TIME, "2021-05-03", Reason.DATE_ONLY, "2021-05-03"),
    (TIME, "20210503", Reason.DATE_ONLY, "20210503"),
    (TIME, "17:00", Reason.TIME_OF_DAY_ONLY, "17:00"),
    (TIME, "05/03/2021 17:00", Reason.AMBIGUOUS_DATE_ORDER, "05/03/2021 17:00"),
    (TIME, "2021", Reason.INVALID_TIME, "2021"),
    (TIME, "202113031700", Reason.INVALID_TIME, "202113031700"),
    (TIME, "44319.5", Reason.SERIAL_DATE, "44319.5"),
    (TIME, "2021-02-30T12:00:00", Reason.INVALID_TIME, "2021-02-30T12:00:00"),
    (TIME, "3 May 2021 13:00 PM", Reason.INVALID_TIME, "3 May 2021 13:00 PM"),
    (TIME, "2021-05-03 12:00 CST", Reason.INVALID_TIME, "2021-05-03 12:00 CST"),
    (TIME, "yesterday", Reason.INVALID_TIME, "yesterday"),
    (TIME, "1970-01-01T00:00:00Z", Reason.TIME_OUT_OF_RANGE, "1970-01-01 00:00:00"),
    (TIME, "", Reason.MISSING_TIME, None),
    (TIME, "NULL", Reason.MISSING_TIME, None),
    (LOCATION, "0,0", Reason.ZERO_COORDINATES, "0"),
    (LOCATION, "NaN,1", Reason.MISSING_COORDINATES, None),
    (LOCATION, ",", Reason.MISSING_COORDINATES, None),
    (LOCATION, "1,181.5", Reason.COORDINATES_OUT_OF_RANGE, "181.5"),
    (LOCATION, "1,inf", Reason.COORDINATES_OUT_OF_RANGE, "inf"),
    (LOCATION, "-97.7,30.2", Reason.SWAPPED, "-97.7"),
    (LOCATION, "north,1", Reason.INVALID_COORDINATES, "north"),
    ("secret,", " ,", Reason.MISSING_ID, None),
    (",v,", ",null,", Reason.MISSING_ID, None),
    (",v,", ",-1,", Reason.NOISE_ID, None),
    ("Food", "Food, drink", Reason.TOO_MANY_FIELDS, None),
]


def write_text(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def format_fifty_rows(user):
    return "".join(VALID_ROW.replace("secret", f"{user}{index}") for index in range(50))


@pytest.mark.parametrize("seed", [5, *(pytest.param(seed, marks=pytest.mark.long) for seed in (0, 3, 4))])
def test_counts_every_row_once(read, tmp_path_factory, seed):
    generator, directory = random.Random(seed), tmp_path_factory.mktemp("rows")
    files = {directory / f"{index} [é%].csv": [VALID_ROW] for index in range(1 + seed % 3)}
    checkins, rejected = [("secret", "v", 17)] * len(files), Counter()
    for _ in range(400):
        path, choice = generator.choice(list(files)), generator.random()
        if choice < 0.3:
            old, new, reason, value = generator.choice(INVALID_VALUES)
            files[path].append(VALID_ROW.replace(old, new))
            rejected[str(path), reason, value, len(files[path]) + 1] += 1
        elif choice < 0.4:
            files[path].append(generator.choice(["\n", ",,,,,\n", " \n", HEADER]))
        else:
            user, venue, hour = f"secret{generator.randrange(5)}", generator.choice("abcd"), generator.randrange(10, 22)
            spellings = [f"2021-05-03T{hour}:00Z", f"2021-05-03 {hour - 5}:00", f"3 May 2021 {hour}:00 UTC"]
            files[path].append(f"{user},{venue},{generator.choice(spellings[: 1 + seed % 3])},{LOCATION},\n")
            checkins.append((user, venue, hour))
    for path, lines in files.items():
        write_text(path, HEADER + "".join(lines))

    period = {"since": "2021-05-03T07:00", "until": "2021-05-03T19:00Z"} if seed % 2 else {}
    result = read(*files, max_rejected_share=0.9, **period)
    kept = {checkin for checkin in checkins if not period or 12 <= checkin[2] <= 19}
    assert {(row.user_id, row.venue_id, row.instant // 3_600_000_000 % 24) for row in result.frame.collect()} == kept
    assert Counter(map(tuple, result.read_rejected_rows().collect())) == rejected
    assert (result.count, result.other_times) == (len(kept), len(set(checkins) - kept))
    assert (result.duplicates, result.reasons.total()) == (len(checkins) - len(set(checkins)), rejected.total())
    assert result.read == len(checkins) + rejected.total()


def test_applies_rejection_limit_per_file(read, tmp_path):
    invalid_row = VALID_ROW.replace(TIME, "soon")
    write_text(tmp_path / "a.csv", HEADER + format_fifty_rows("a") + format_fifty_rows("b"))
    write_text(
        tmp_path / "b.csv", HEADER + format_fifty_rows("a") + invalid_row * 2
    )  # all its valid_rows rows are in the other too
    assert read(tmp_path).reasons == {Reason.INVALID_TIME: 2}
    write_text(tmp_path / "b.csv", HEADER + format_fifty_rows("c") + invalid_row * 3)
    with pytest.raises(UserError, match=r"b\.csv, 3 of 53 rows cannot be used: 3 with an unreadable time.*'soon'"):
        read(tmp_path)


def test_masks_user_id_in_shifted_field(read, tmp_path):
    header = "category,lat,lon,time,user,venue,note\n"
    shifted_rows = [
        f"Food,{LOCATION},secret-a,v,note",  # its time is missing
        f"Food,{LOCATION},secret-b,v,note,",  # and a spreadsheet has padded it
        f"Food,{LOCATION},secret-c,{TIME},v,note",
        f"Food,{LOCATION},{TIME},v,note",
        f"Food,30.1,secret-d,{TIME},{TIME},v,note",
        f"Food,{LOCATION},{TIME} secret-e,secret-e,v,note",
        f"Food,30.1,4711,{TIME},other,v,note",
    ]
    valid_rows = [f"Food,{LOCATION},{TIME},{user},v,note" for user in ("secret-b", "4711")]
    result = read(write_text(tmp_path / "a.csv", header + "\n".join(shifted_rows + valid_rows)), max_rejected_share=0.9)
    values = [row.value for row in result.read_rejected_rows().collect()]
    assert len(values) == len(shifted_rows)
    assert not [value for value in values if value and ("secret" in value.lower() or "4711" in value)]


def test_accepts_literal_replacement_character(read, tmp_path):
    assert (
        read(write_text(tmp_path / "a.csv", HEADER + VALID_ROW.replace("Food", "Caf\ufffd"))).frame.first().category
        == "Caf\ufffd"
    )


def test_exempts_brightkite_null_id_from_limit(read, tmp_path):
    lines = f"1\t{TIME}\t39.7\t-104.9\t88c46bf20db295831bd2d1718ad7e6f5\n1\t{TIME}\t0.0\t0.0\t{'0' * 32}\n"
    assert read(write_text(tmp_path / "a.txt", lines)).reasons == {Reason.BRIGHTKITE_NULL_ID: 1}


def test_exempts_noise_id_from_limit(read, tmp_path):
    lines = [VALID_ROW.replace(",v,", f",{venue},") for venue in ("-1", "-1.0", "-1.00", "-10", "1")]
    result = read(write_text(tmp_path / "a.csv", HEADER + "".join(lines)))
    assert result.reasons == {Reason.NOISE_ID: 3}
    assert {row.venue_id for row in result.frame.collect()} == {"-10", "1"}


def test_exempts_truncated_last_row_from_limit(spark):
    records = [("u", "v", TIME, "30.2", "-97.7", 0, None, False)]
    records += [("u", "w\ufffd", TIME, "30.2", "-9", 0, Reason.TRUNCATED_ROW.value, False)]
    columns = HEADER.split(",")[:5]
    schema = f"{' string, '.join(columns)} string, file int, fault string, is_misaligned boolean"
    table = RawTable(spark.createDataFrame(records, schema), {column: column for column in columns})
    file = RawFile("a.csv", "a.csv", lambda: pytest.fail("a truncated character is no encoding error"))
    result = read_checkins(RawInput([file], [table], None), RawInput([], [], None), InputConfig())
    assert (result.count, result.reasons) == (1, {Reason.TRUNCATED_ROW: 1})


@pytest.mark.long
def test_writes_rejected_table_and_row_counts(build, awkward_views, tmp_path):
    lines = (
        format_fifty_rows("a") + VALID_ROW + VALID_ROW + VALID_ROW.replace(LOCATION, "40.7,-74").replace(",v,", ",ny,")
    )
    path = write_text(
        tmp_path / "a.csv", HEADER + lines + VALID_ROW.replace(TIME, "soon") + VALID_ROW.replace("2021", "2020")
    )
    views = build(path, states="TX", config=Config(input={"since": "2021-01-01"}))
    counts = {"read": 55, "kept": 51, "duplicates": 1, "other_states": 1, "other_times": 1, "rejected": 1}
    assert json.loads((views / "manifest.json").read_text())["rows"] == counts
    assert pd.read_parquet(views / "rejected").to_numpy().tolist() == [
        [str(path), Reason.INVALID_TIME, "soon", 55, "none"]
    ]
    assert duckdb.sql(f"select value, row_number from '{awkward_views}/rejected/*/*.parquet'").fetchall() == []
