"""The settings that control how input files are parsed."""

import codecs
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationInfo, field_validator

from havana.config.base import ConfigSection, FilePath, UnitFraction

ColumnName = Literal[
    "user_id",
    "venue_id",
    "time",
    "latitude",
    "longitude",
    "category",
    "name",
    "end_time",
    "date",
    "point",
    "time_zone",
    "am_pm",
]
TIME_FORMAT_PATTERN = "epoch|excel|excel1904|((yy)?yymmdd|(ddmm|mmdd)(yy)?yy)hh(mm(ss)?)?"


class InputConfig(ConfigSection):
    """The `input` section. See docs/input.md and docs/input-values.md."""

    columns: dict[ColumnName, Annotated[str, Field(coerce_numbers_to_str=True)]] = {}  # canonical name: header name
    venues: list[FilePath] = []
    keep_columns: list[str] = []  # further venue columns, which are copied to the outputs
    encoding: str | None = None  # null is UTF-8, or the encoding of a published layout
    date_order: Literal["dmy", "mdy", "ymd"] | None = None  # null infers it from each file's dates
    time_format: str | None = None  # of times that are plain numbers; null infers it from each file's values
    clock_24h: bool = False  # times are on a 24-hour clock, even if every hour is in 1 to 12
    utc: bool = False  # times without an offset are UTC, whatever the file suggests
    local_time: bool = False  # times without an offset are local time at the venue, whatever the file suggests
    run_date: date = Field(default_factory=lambda: datetime.now(UTC).date(), exclude=True)  # for `since` and `until`
    since: str | None = None
    until: str | None = None
    max_rejected_share: UnitFraction = 0.05

    # For positions without venue ids. See docs/gps.md.
    input_kind: Literal["gps", "staypoints", "checkins"] | None = None  # null infers it
    stay_distance_m: float = Field(default=100, gt=0, le=100_000)
    stay_duration_minutes: NonNegativeFloat = 5
    stay_gap_minutes: PositiveFloat = 15
    include_last_stay: bool = False
    match_distance_m: float = Field(default=50, gt=0, le=1000)
    cluster_diameter_m: float = Field(default=100, gt=0, le=2000)

    @field_validator("input_kind", mode="before")
    @classmethod
    def _normalize_input_kind(cls, name: object) -> object:
        return re.sub(r"[-_ ]", "", name.lower()) if isinstance(name, str) else name

    @field_validator("keep_columns", mode="before")
    @classmethod
    def _split_column_names(cls, names: object) -> object:
        return list(filter(None, map(str.strip, names.split(",")))) if isinstance(names, str) else names

    @field_validator("keep_columns")
    @classmethod
    def _drop_repeated_names(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("no such encoding; try utf-8, cp1252 or utf-16") from None
        return "utf-8" if name and codecs.lookup(name).name == "utf-8-sig" else name  # the readers always skip a BOM

    @field_validator("time_format")
    @classmethod
    def _validate_time_format(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(TIME_FORMAT_PATTERN, name.lower()):
            raise ValueError("write epoch, excel, excel1904, or a digit layout such as yymmddhhmm or ddmmyyyyhhmmss")
        return name and name.lower()

    @field_validator("local_time")
    @classmethod
    def _check_not_also_utc(cls, local_time: bool, info: ValidationInfo) -> bool:
        if local_time and info.data.get("utc"):
            raise ValueError("--local-time and --utc exclude each other; pass only one")
        return local_time

    @field_validator("since", "until", mode="before")
    @classmethod
    def _normalize_bound(cls, value: object, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        text = str(value).strip().upper()
        if offset := re.fullmatch(r"(\d{1,4}) ?(?:D|DAYS?|(W|WEEKS?))", text):
            day_count = int(offset[1]) * (7 if offset[2] else 1)
            return (info.data.get("run_date", date.max) - timedelta(day_count)).isoformat()
        try:
            return (date if len(text) <= len("2010-08-24") else datetime).fromisoformat(text).isoformat()
        except ValueError:
            raise ValueError("write it as 2010-08-24, 2010-08-24T19:00Z, or 90d for 90 days before the run") from None
