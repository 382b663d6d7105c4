"""The time zone of times without an offset: flags, column names and time zone columns."""

import pytest

from havana.common.inputs.rejection_reasons import Reason
from havana.config.input import InputConfig
from havana.config.settings import load_config
from havana.errors import UserError
from spark_jobs.ingest.timestamps.zone_sources import ZoneSource, find_zone_source
from tests.spark_jobs.ingest.csv_rows import AUSTIN_NOON_US, collect_by_user, write_times

# Each zone, and its wall-clock time at noon in Austin.
CLOCKS_BY_ZONE = {
    **dict.fromkeys(["UTC", "gmt", "Z", "Etc/UTC", "0", "0.0", "+00:00"], "17:00"),
    **dict.fromkeys(["Europe/Berlin", "+02:00", "+0200", "UTC+2", "Etc/GMT-2"], "19:00"),
    **dict.fromkeys(["america/new_york", "US/Eastern", "-04:00", "-4", "-240", "-240.0"], "13:00"),
    **dict.fromkeys(["America/Chicago", "CDT", "-5", "-300", "300", "-500", "-18000000"], "12:00"),
    **dict.fromkeys(["1", "60", "3600"], "18:00"),
    "Asia/Kathmandu": "22:45",
    "UTC+05:30": "22:30",
}
UNCLEAR_ZONES = ["Mars/Olympus", "PST", "IST", "Central", "240", "17", "+25:00", ""]


def test_applies_time_zone_column(read, tmp_path):
    values = {f"2021-05-03 {clock},{zone}" for zone, clock in CLOCKS_BY_ZONE.items()}
    values |= {"3 May 2021 5:00 PM,UTC", "2021-05-03T17:00Z,-300", "1620061200,nowhere", "3 May 2021 17:00 UTC,nowhere"}
    values = sorted(values)
    unclear_values = [f"2021-05-03 12:00,{zone}" for zone in UNCLEAR_ZONES]
    write_times(tmp_path / "a.csv", values + unclear_values, "time,timezone")
    write_times(tmp_path / "b.csv", ["2021-05-03 12:00,", "2021-05-03 13:00,America/New_York"], "time,timezone")
    checkins = read(tmp_path, max_rejected_share=0.5)
    instants = collect_by_user(checkins)
    assert [value for index, value in enumerate(values) if instants.get(f"a:{index}") != AUSTIN_NOON_US] == []
    assert (instants["b:0"], instants["b:1"]) == (AUSTIN_NOON_US, AUSTIN_NOON_US)
    assert checkins.reasons == {Reason.UNKNOWN_TIME_ZONE: len(UNCLEAR_ZONES)}


@pytest.mark.long
def test_flag_settles_unknown_time_zone(read, tmp_path):
    path = write_times(tmp_path / "a.csv", ["2021-05-03 12:00,Central"], "time,tz")
    with pytest.raises(UserError, match=r"unknown or ambiguous time zone. For example: 'Central'.*--local-time"):
        read(path)
    assert read(path, local_time=True).frame.first().instant == AUSTIN_NOON_US


@pytest.mark.long
def test_recognises_zone_in_header(read, tmp_path):
    values_by_header = {
        "checkin_utc_time,end_time_local": "2021-05-03 17:00,2021-05-03 12:10",
        "utcTimestamp,timezoneOffset": "2021-05-03 17:00,-300",
        "time,end_gmt_time,offset": "2021-05-03 12:00,2021-05-03 17:10,2",  # a Kafka offset
        "time,end_time,zone": "2021-05-03 19:00,2021-05-03 19:10,Europe/Berlin",
        "utc_date,time": "2021-05-03,17:00",
    }
    for index, (header, value) in enumerate(values_by_header.items()):
        write_times(tmp_path / f"{index}.csv", [value], header)
    actual = [(row.instant, row.dwell_s) for row in read(tmp_path).frame.orderBy("user_id").collect()]
    assert actual == [(AUSTIN_NOON_US, dwell_s) for dwell_s in (600, None, 600, 600, None)]


def test_reads_checkin_utc_time_as_utc(read, tmp_path):
    path = write_times(tmp_path / "a.csv", ["2021-05-03 17:00"], "checkin_utc_time")
    assert read(path).frame.first().instant == AUSTIN_NOON_US


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        *(
            ([name], {}, ZoneSource.UTC)
            for name in ["time_utc", "UTCTime", "seenGMTAt", "Seen (UTC) on", "visitutctime"]
        ),
        *(([name], {}, ZoneSource.VENUE) for name in ["time", "outcome_time", "mgmt_time", "local_time"]),
        (["time"], {"utc": True}, ZoneSource.UTC),
        (["time_utc"], {"local_time": True}, ZoneSource.VENUE),
        (["time_utc", "end_time"], {}, ZoneSource.UTC),
        (["time_utc", "end_time_local"], {}, ZoneSource.VENUE),
        (["time", "end_utc_time"], {}, ZoneSource.UTC),
        (["Time (GMT-6)"], {}, "GMT-6"),
        (["time_pst"], {}, "PST"),
        (["time_utc_plus_2"], {}, "time_utc_plus_2"),  # which is then rejected as unknown
    ],
)
def test_finds_zone_in_flag_or_column_name(spark, names, settings, expected):
    column_names = dict(zip(["time", "end_time"], names, strict=False))
    rows = spark.range(1)
    source = find_zone_source(rows, list(column_names)[-1], column_names, InputConfig(**settings))
    assert (source if isinstance(source, ZoneSource) else rows.select(source).first()[0]) == expected


@pytest.mark.long
def test_utc_flag_overrides_time_zone_column(read, tmp_path):
    path = write_times(tmp_path / "a.csv", ["2021-05-03T17:00:00,America/Chicago"], "time,timezone")
    assert read(path, utc=True).frame.first().instant == AUSTIN_NOON_US


def test_refuses_utc_with_local_time():
    with pytest.raises(UserError, match="--local-time and --utc exclude each other"):
        load_config(utc=True, local_time=True)
