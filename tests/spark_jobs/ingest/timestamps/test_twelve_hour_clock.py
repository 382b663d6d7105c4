"""Times on a 12-hour clock, with an AM/PM column and without."""

import pytest

from havana.common.inputs.rejection_reasons import Reason
from havana.errors import UserError
from tests.spark_jobs.ingest.csv_rows import AUSTIN_NOON_US, collect_by_user, write_times

MESSAGE = r"is in 1 to 12.*--clock-24h"


def format_times(hours, template="2024-02-{day} {hour:02}:10:00", day_count=6):
    return [template.format(day=day, hour=hour) for day in range(13, 13 + day_count) for hour in hours]


@pytest.mark.parametrize(
    "template",
    [
        "2024-02-{day} {hour:02}:10:00",
        pytest.param("2024-02-{day}T{hour}:10-06:00", marks=pytest.mark.long),
        pytest.param("2/{day}/2024 {hour}:10", marks=pytest.mark.long),
    ],
)
def test_refuses_clock_without_am_pm(read, tmp_path, template):
    write_times(tmp_path / "a.csv", format_times([12, 15, 17, 21], template))
    write_times(tmp_path / "b.csv", format_times([12, 3, 5, 9], template))
    with pytest.raises(UserError, match=rf"b\.csv {MESSAGE}"):
        read(tmp_path)


@pytest.mark.long
def test_refuses_small_files_together_unless_confirmed(read, tmp_path):
    for user in "abc":
        write_times(tmp_path / f"{user}.csv", format_times([12, 3, 5, 9], day_count=2))
    with pytest.raises(UserError, match=MESSAGE):
        read(tmp_path)
    assert read(tmp_path, clock_24h=True).count == 24


def test_accepts_plausible_hours_from_1_to_12(read, tmp_path):
    utc_template = "2024-02-{day}T{hour:02}:10Z"
    write_times(tmp_path / "morning.csv", format_times([6, 7, 9, 11, 12]))
    write_times(tmp_path / "evening.csv", format_times([1, 2, 3, 4], utc_template))
    write_times(tmp_path / "tokyo.csv", format_times([3, 6, 8, 12], utc_template), location="35.68,139.76")
    write_times(tmp_path / "hourly.csv", format_times([3] * 5))
    for user in range(10):
        write_times(tmp_path / f"{user}.csv", format_times([[3, 5, 9], [8, 13, 19]][user % 2], day_count=3))
    assert read(tmp_path).count == 30 + 24 + 24 + 30 + 90


def test_applies_am_pm_column(read, tmp_path):
    # The start, the end and AM/PM; then the expected hours after noon, and the expected dwell in minutes.
    cases = {
        "12:00,1:10,PM": (0, 70),
        "12:00,12:30,AM": (-12, 30),
        "03:00,15:20,p.m.": (3, 20),
        "11:00,12:30,am": (-1, 90),
        "11:00,12:30,P": (11, 90),
        "15:00,,PM": (3, None),
        "16:00,,": (4, None),
    }
    values = [f"2021-05-03,{value}" for value in [*cases, "3:00,,", "15:00,,AM"]]
    checkins = read(write_times(tmp_path / "a.csv", values, "date,time,end_time,AM/PM"), max_rejected_share=0.5)
    instants, dwells_s = collect_by_user(checkins), collect_by_user(checkins, "dwell_s")
    users = [f"a:{index}" for index in range(len(cases))]
    actual = [((instants[user] - AUSTIN_NOON_US) / 3.6e9, dwells_s[user] and dwells_s[user] / 60) for user in users]
    assert actual == list(cases.values())
    assert checkins.reasons == {Reason.INVALID_AM_PM: 2}
