"""The header names under which each canonical column is recognised."""

from itertools import product


def _prefix_venue_words(names: str) -> str:
    """Return `venuelat`, `placelat` and so on for each of the space-separated `names`."""
    prefixes = ("venue", "place", "poi", "spot", "location", "venuelocation", "geo", "coordinates", "position")
    return " ".join(prefix + name for prefix in prefixes for name in names.split())


def _combine_time_words(events: str, zones: str, nouns: str = "time timestamp datetime ts at") -> str:
    """Return `utccheckintime`, `checkinutctime`, `checkintimeutc` and `checkinutc` for each choice of the words."""
    return " ".join(
        f"{zone}{event}{noun} {event}{zone}{noun} {event}{noun}{zone} {event}{zone}"
        for event, zone, noun in product(events.split(), zones.split(), nouns.split())
    )


_START_EVENTS = "checkin checkedin visit visited start started arrival arrived"
_END_EVENTS = "end ended finish finished departure departed checkout"
_NAME_OWNERS = ("venue", "place", "poi", "spot", "business", "store", "shop", "merchant", "location", "loc")
# Columns with these names often hold something else, so only values that are unmistakably time zones count.
GENERIC_TIME_ZONE_ALIASES = ("zone", "offset")

# Each column's names in the form of `normalize_column_name`, in groups of descending priority. Two names of one group
# in the same file are ambiguous.
COLUMN_ALIASES = {
    "user_id": ("userid", "uid user", "personid visitorid deviceid customerid memberid agentid username"),
    "venue_id": (
        "venueid",
        "placeid poiid locationid locid spotid businessid placekey fsqid fsqplaceid",
        "venue place poi spot",
    ),
    "time": (
        "time",
        "timeutc utctime timestamputc utctimestamp datetimeutc utcdatetime checkintimeutc utc",
        "datetime timestamp checkintime checkintimestamp checkindatetime checkedinat visittime visitedat "
        "startedat starttime arrivaltime arrivedat "
        "localtime timelocal localdatetime datetimelocal localtimestamp timestamplocal",
        _combine_time_words(_START_EVENTS, "utc gmt"),
        "timegmt gmttime timestampgmt gmttimestamp datetimegmt gmtdatetime gmt",
        "trackedat",
        "createdat ts epoch unixtime timestampms start arrival",
        _combine_time_words(_START_EVENTS, "local"),
        _combine_time_words("event created recorded", "utc gmt") + " tsutc utcts tsgmt gmtts",
        "recordedat",
        "date checkindate",
        "dateutc utcdate dategmt gmtdate " + _combine_time_words("checkin visit", "utc gmt", "date"),
    ),
    "latitude": ("latitude", "lat", _prefix_venue_words("latitude lat"), "y geometryy"),
    "longitude": ("longitude", "lon lng long", _prefix_venue_words("longitude lon lng long"), "x geometryx"),
    "category": (
        "category",
        "categoryname catname topcategory " + _prefix_venue_words("category categoryname catname categories"),
        "categoriesprimary",
        "label class venuetype placetype poitype",
        "categoryid catid " + _prefix_venue_words("categoryid catid"),
        "categoryprimary categoriesmain taxonomyprimary",
    ),
    "end_time": (
        "endtime",
        "finishedat endedat departuretime departedat checkouttime leavingdatetime end departure",
        "endtimeutc",
        _combine_time_words(_END_EVENTS, "utc gmt"),
        _combine_time_words(_END_EVENTS, "local"),
    ),
    "date": ("date", "checkindate localdate", "dateutc utcdate dategmt gmtdate"),  # where `time` is a time of day
    "point": ("geometry", "geom point wkt center"),  # where there is no latitude and longitude
    # One group per name, because a file often has both a zone and an offset.
    "time_zone": (
        *("timezone", "tz", "timezonename", "timezoneid", "tzname", "tzid", "ianatimezone", "zoneinfo"),
        *(f"{owner}{name}" for owner in ("checkin", "event", "local", "device", "time") for name in ("timezone", "tz")),
        *(
            f"{zone}offset{unit}"
            for zone in ("utc", "gmt", "timezone", "tz", "zone")
            for unit in ("", "hours", "minutes", "min", "mins", "seconds")
        ),
        *("offsethours", "offsetminutes"),
        *GENERIC_TIME_ZONE_ALIASES,
    ),
    "am_pm": ("ampm", "meridiem", "meridian", "amorpm", "timeampm"),  # where `time` is on a 12-hour clock
    # One group per name. A plain `name` follows those that say whose name it is, because it may be the user's.
    "name": (
        *(f"{owner}{noun}" for noun in ("name", "title") for owner in _NAME_OWNERS),
        *("namesprimary", "primaryname", "name", "tagsname", "propertiesname", "displaynametext"),
    ),
}
# These follow the other aliases, and apply only in a file without a user id.
VENUE_TABLE_ALIASES = {"venue_id": ("id",), "name": ("title", "displayname")}
ALL_ALIASES = {
    name
    for groups in (*COLUMN_ALIASES.values(), *VENUE_TABLE_ALIASES.values())
    for group in groups
    for name in group.split()
}
