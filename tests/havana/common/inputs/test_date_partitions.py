from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from havana.common.inputs.date_partitions import SKIP_REASON, list_period_inputs
from havana.common.inputs.formats import delta
from havana.config.input import InputConfig
from havana.config.settings import load_config
from havana.errors import UserError
from havana.storage.paths import write_atomically

CHECKINS = b"user_id,venue_id,time,latitude,longitude\nu,v,2024-03-01T10:00:00Z,30.2,-97.7\n"
VENUES = b"venue_id,category\nv,Food\n"


def list_days(first_day, count, step=1):
    return [first_day + timedelta(step * index) for index in range(count)]


def list_read_files(directory, files, **settings):
    for name, content in files.items():
        write_atomically(directory / name, content, durable=False)
    listing = list_period_inputs([str(directory)], InputConfig(**settings))
    assert listing.skipped[SKIP_REASON] == len(files) - len(listing.files)
    return {file.path.relative_to(directory).as_posix() for file in listing.files}


@pytest.mark.parametrize(("text", "expected"), [("90d", "2024-01-31"), (" 1 Day", "2024-04-29"), ("2w", "2024-04-16")])
def test_relative_bound_counts_back_from_the_run_date(text, expected):
    config = load_config(since=text, run_date="2024-04-30").input
    assert config.model_dump() == InputConfig(since=expected).model_dump()


def test_run_date_defaults_to_today():
    assert InputConfig(until="0d").until == datetime.now(UTC).date().isoformat()


@pytest.mark.parametrize("settings", [{"since": "90"}, {"since": "3m"}, {"since": "9d", "run_date": "yesterday"}])
def test_ambiguous_window_is_an_error(settings):
    with pytest.raises(UserError, match=r"input\.(since|run_date) is"):
        load_config(**settings)


@pytest.mark.parametrize(
    "template",
    [
        "date=%Y-%m-%d",
        "DT=%Y%m%d/hour=3",
        "state=TX/event_date=%Y-%m-%d",
        "year=%Y/month=%-m/day=%-d",
        "%Y/%m/%d",
        "%F",
        "year=%Y/month=%m/date=%F",
    ],
)
def test_partitions_before_the_window_are_not_opened(tmp_path, template):
    days = [date(2020, 1, 1), *list_days(date(2024, 2, 25), 9)]
    names = {day: f"{day:{template}}/part-{index}.csv" for index, day in enumerate(days)}
    expected = {name for day, name in names.items() if day >= date(2024, 2, 29)}  # one day for the time zones
    files = {name: CHECKINS if name in expected else b"\x1f\x8b damaged" for name in names.values()}
    assert list_read_files(tmp_path, files, since="2024-03-01", until="2024-03-01") == expected


@pytest.mark.parametrize("convert_day", [str, lambda day: day, lambda day: int(f"{day:%Y%m%d}")])
def test_delta_table_is_read_without_its_earlier_partitions(tmp_path, convert_day):
    days = list_days(date(2024, 2, 26), 5)
    rows = [{"user_id": "u", "venue_id": "v", "time": f"{day}T10:00:00Z", "dt": convert_day(day)} for day in days]
    write_deltalake(tmp_path, pa.Table.from_pylist([*rows, rows[-1] | {"dt": None}]), partition_by="dt")
    [file] = list_period_inputs([str(tmp_path)], options := InputConfig(since="2024-03-01")).files
    layout = delta.detect_layout(file, options)
    next(tmp_path.glob(f"dt={convert_day(days[0])}/*")).write_bytes(b"damaged")
    times = pa.Table.from_batches(delta.read_batches(file, layout))["time"].to_pylist()
    assert sorted(time[:10] for time in times) == ["2024-02-29", "2024-03-01", "2024-03-01"]


def test_venue_tables_and_other_directories_are_always_read(tmp_path):
    files = {}
    for day in list_days(date(2024, 1, 1), 3):
        files |= {
            f"date={day}/{day}_checkins.csv": CHECKINS,
            f"date={day}/{day}_venues.csv": VENUES * (day.day < 3),
            f"v/dt={day}/0.csv": VENUES,
        }
        files |= {f"signup_date={day}/a.csv": CHECKINS, f"{day:%Y%m%d}/a.csv": CHECKINS}
    skipped = files.keys() - list_read_files(tmp_path, files, since="2024-03-01")
    assert skipped == {"date=2024-01-01/2024-01-01_checkins.csv", "date=2024-01-02/2024-01-02_checkins.csv"}


@pytest.mark.parametrize("long_partition", ["month=2024-02", "date=2024-02-01", "year=2024"])
def test_partition_of_several_days_is_read_beside_daily_ones(tmp_path, long_partition):
    files = {f"{name}/a.csv": CHECKINS for name in (long_partition, "date=2024-03-01", "date=2024-03-02")}
    assert list_read_files(tmp_path, files, since="2024-02-15") == files.keys()
