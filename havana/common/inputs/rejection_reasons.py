"""The reasons for rejecting a row, and the remedy that an error or the report gives for each."""

from enum import StrEnum

MAX_NAME_CHARACTERS = 1000
MAX_VENUE_RADIUS_KM = 100  # larger than an airport or a national park


class Reason(StrEnum):
    """The values are stored in the views, so they keep their wording."""

    TOO_MANY_FIELDS = "more cells than the header"
    TOO_FEW_FIELDS = "fewer cells than the header"
    UNCLOSED_QUOTE = "a quote that is not closed"
    SECOND_HEADER = "a second header, with other names or in another order"
    INVALID_JSON = "text that is not a JSON object"
    TRUNCATED_ROW = "a last row that is cut off"
    MISSING_ID = "no user or venue id"
    BRIGHTKITE_NULL_ID = "Brightkite's id for no place"
    NOISE_ID = "no venue (the id -1 of unclustered points)"
    ROUNDED_ID = "an id that was rounded, like 1.23E+18"
    NAME_TOO_LONG = f"an id or category of over {MAX_NAME_CHARACTERS:,} characters"
    MISSING_TIME = "no time"
    INVALID_TIME = "an unreadable time"
    DATE_ONLY = "a date with no time of day"
    TIME_OF_DAY_ONLY = "a time of day with no date"
    AMBIGUOUS_DATE_ORDER = "a date whose order of day, month and year the file does not settle"
    SERIAL_DATE = "a number that looks like a spreadsheet serial date"
    INVALID_AM_PM = "an AM/PM value that is missing or contradicts the hour"
    UNKNOWN_TIME_ZONE = "an unknown or ambiguous time zone"
    TIME_OUT_OF_RANGE = "a time outside the years 1970 to 2099"
    INVALID_END_TIME = "an end time that is unreadable or before the start"
    MISSING_COORDINATES = "no coordinates"
    INVALID_COORDINATES = "unreadable coordinates"
    NOT_A_POINT = "a geometry that is not a point"
    SWAPPED = "latitude and longitude swapped"
    COORDINATES_OUT_OF_RANGE = "coordinates out of range"
    ZERO_COORDINATES = "coordinates at (0, 0)"
    DISTANT_LOCATION = f"a venue id that is also used over {MAX_VENUE_RADIUS_KM} km away"


# One such row stops the build, because it hides or corrupts other rows.
FATAL_REASONS = (Reason.SECOND_HEADER, Reason.UNCLOSED_QUOTE, Reason.ROUNDED_ID, Reason.NAME_TOO_LONG)
# These do not indicate a misread file, so `max_rejected_share` does not count them. A file has only one last row.
EXEMPT_REASONS = (Reason.BRIGHTKITE_NULL_ID, Reason.NOISE_ID, Reason.TRUNCATED_ROW)

HINTS: dict[str, str] = {
    Reason.TOO_MANY_FIELDS: 'Quote the fields that contain the separator, and write "" for a quote inside a field',
    Reason.TOO_FEW_FIELDS: "Write all separators in every row",
    Reason.UNCLOSED_QUOTE: 'Its field swallows the next rows. Close it, and write "" for a quote inside a field',
    Reason.TRUNCATED_ROW: "Export the file again, or end it with a line break if it is complete",
    Reason.SECOND_HEADER: "Pass the concatenated files as separate inputs",
    Reason.INVALID_JSON: "Write one object per line",
    Reason.MISSING_ID: "Fill in both ids. An empty field and a value such as NULL count as missing",
    Reason.BRIGHTKITE_NULL_ID: "These rows have no venue, and need no fix",
    Reason.NOISE_ID: "These rows have no venue. To cluster all rows anew, pass --columns venue_id=",
    Reason.ROUNDED_ID: "A spreadsheet rounds long numbers, which merges ids. Export the ids again as text",
    Reason.NAME_TOO_LONG: "That is the limit. Check --columns",
    Reason.MISSING_TIME: "Fill in the time, or choose another column with --columns time=NAME",
    Reason.INVALID_TIME: (
        "Write times as 2010-08-24T19:18:03Z, pass --time-format for plain numbers, or choose another column with "
        "--columns time=NAME"
    ),
    Reason.DATE_ONLY: "The models need the time of day. Export it too, or name its column with --columns time=NAME",
    Reason.TIME_OF_DAY_ONLY: "Name the date column with --columns date=NAME",
    Reason.AMBIGUOUS_DATE_ORDER: "Pass --date-order dmy, mdy or ymd",
    Reason.SERIAL_DATE: "Pass --time-format excel, or --time-format excel1904 if the workbook uses 1904 dates",
    Reason.INVALID_AM_PM: "Write AM or PM in every row, or ignore the column with --columns am_pm=",
    Reason.UNKNOWN_TIME_ZONE: (
        "Write zones as America/Chicago, UTC or -06:00 in a time_zone column, or override them with --utc or "
        "--local-time"
    ),
    Reason.TIME_OUT_OF_RANGE: "Replace placeholders such as 0 or 1970-01-01 with the real time",
    Reason.INVALID_END_TIME: "Ignore the end times with --columns end_time=",
    Reason.MISSING_COORDINATES: "Add them, or pass --venues a table that has these venues under the same ids",
    Reason.INVALID_COORDINATES: "Write decimal degrees, such as -97.7431",
    Reason.NOT_A_POINT: "Replace each geometry by its centroid",
    Reason.SWAPPED: "Swap them back, in the file or with --columns latitude=NAME,longitude=NAME",
    Reason.COORDINATES_OUT_OF_RANGE: "Convert them to WGS84 degrees",
    Reason.ZERO_COORDINATES: "Replace this placeholder, or pass --venues a table that has these venues",
    Reason.DISTANT_LOCATION: "Give each venue an id of its own, or correct the coordinates",
}
