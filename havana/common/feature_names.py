"""The name and definition of every venue feature, in stored order. docs/features.md explains the notation.

Stored models depend on this order, so a new feature requires a new format version.
"""

from itertools import product

DIRECTIONS = ("previous", "next")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
COARSE_HOURS = range(0, 24, 3)
DAY_QUARTERS = ("04_10", "10_16", "16_22", "22_04")  # local hours
GAP_RANGES_H = {"short": (0, 0.5), "medium": (0.5, 3), "long": (3, 10)}
LOG_GAP_CENTERS = range(9)
LOG_DWELL_CENTERS = range(2, 7)
STEP_CENTERS = range(1, 6)
REVISIT_HOURS = (3, 24, 168)
NEIGHBOUR_RANKS = (1, 3, 10, 24, 61, 128)
# Features with the prefix `relative_` subtract the user's mean from these visit attributes.
RELATIVE_ATTRIBUTES = (
    "hours_since_day_start",
    "is_weekend",
    "log_home_distance",
    *(f"log_{quantity}_{direction}" for quantity in ("gap", "step") for direction in DIRECTIONS),
)


def _define_temporal_features() -> dict[str, str]:
    features = {f"around_{h:02}h": f"mean of gaussian(hours from {h:02}:00, 1.7)" for h in COARSE_HOURS}
    features["weekend"] = "mean of is_weekend"
    for h in COARSE_HOURS:
        features[f"weekend_around_{h:02}h"] = f"mean of gaussian(hours from {h:02}:00, 1.7) * is_weekend"
        features[f"weekday_around_{h:02}h"] = f"mean of gaussian(hours from {h:02}:00, 1.7) * (1 - is_weekend)"
    features |= {day: f"mean of [the day is a {day.title()}]" for day in WEEKDAYS}
    features["weekend_night"] = "mean of [the day is a Friday or Saturday, and hours_since_day_start > 16]"
    for direction in DIRECTIONS:
        for center in LOG_GAP_CENTERS:
            features[f"log_gap_{direction}_near_{center}"] = f"mean of gaussian(log_gap_{direction} - {center}, 0.6)"
        for (length, (low, high)), quarter in product(GAP_RANGES_H.items(), DAY_QUARTERS):
            features[f"{length}_gap_{direction}_{quarter}h"] = (
                f"mean of [{low} h <= gap_{direction} <= {high} h, "
                f"and the time is from {quarter[:2]}:00 to before {quarter[3:]}:00]"
            )
    return features


def _define_behavior_features() -> dict[str, str]:
    features = {f"at_{h:02}h": f"mean of gaussian(hours from {h:02}:00, 1)" for h in range(24)}
    features["first_of_day"] = "mean of [position_in_day = 0]"
    features["last_of_day"] = "mean of [position_in_day = day_visit_count - 1]"
    features["round_trip"] = "mean of [the previous and the next visit are at one other venue]"
    for hours in REVISIT_HOURS:
        features[f"revisit_after_{hours}h"] = f"mean of gaussian(log_revisit_gap - ln(1 + {hours}), 0.3)"
    for direction in DIRECTIONS:
        features[f"same_venue_{direction}"] = f"mean of [the {direction} visit is at this venue]"
        for center in STEP_CENTERS:
            features[f"step_{direction}_band_{center}"] = (
                f"mean of gaussian(log_step_{direction} - {1.5 * center}, 0.9)"
            )
    return features


_USAGE_FEATURES = {
    "visit_count": "number of visits",
    "user_count": "number of distinct users",
    "users_per_visit": "user_count / visit_count",
    **{f"log_gap_{d}_under_12h": f"mean of log_gap_{d}, where gap_{d} < 12 h" for d in DIRECTIONS},
    "log_users_in_same_hour": "mean of ln(distinct users at the venue in the visit's UTC clock hour)",
    "log_fraction_of_user_visits": "mean of ln(pair_visit_count / user_visit_count)",
    "log_users_on_same_day": "mean of ln(distinct users at the venue on the visit's day)",
    "day_count": "number of distinct days with a visit",
    "days_per_visit": "day_count / visit_count",
    "top_user_fraction": "largest pair_visit_count / visit_count",
    "time_span_s": "seconds from the first visit to the last",
    "time_std_s": "sample standard deviation of the visits' instants, in seconds",
    "hour_std": "sample standard deviation of hours_since_day_start",
    "log_revisit_gap_std": "sample standard deviation of log_revisit_gap",
    "hour_concentration": "length of the mean of the unit vectors of the time of day on a 24-hour circle",
}

_CONTEXT_FEATURES = {
    **{
        name: f"mean of {name}"
        for name in ("position_in_day", "day_visit_count", "log_home_distance", "log_revisit_gap", "log_detour")
    },
    "user_mean_hour": "mean of the user's average hours_since_day_start",
    "user_mean_log_home_distance": "mean of the user's average log_home_distance",
    "user_mean_log_popularity": "mean of the user's average log_popularity",
    **{f"relative_{name}": f"mean of ({name} - the user's average of it)" for name in RELATIVE_ATTRIBUTES},
    **{
        name: definition
        for d in DIRECTIONS
        for name, definition in {
            f"log_step_{d}": f"mean of log_step_{d}",
            f"log_step_{d}_under_3h": f"mean of log_step_{d}, where gap_{d} < 3 h",
            f"log_speed_{d}": f"mean of (log_step_{d} - log_gap_{d})",
            f"log_visit_ratio_{d}": f"mean of ln(pair_visit_count of the {d} visit / pair_visit_count)",
            f"log_popularity_{d}": f"mean of the log_popularity of the {d} visit",
        }.items()
    },
    "log_user_visit_count": "mean of ln(user_visit_count)",
    "log_user_venue_count": "mean of ln(user_venue_count)",
    "log_user_visits_per_day": "mean of ln(user_visit_count / user_day_count)",
    "log_pair_visit_count": "mean of ln(pair_visit_count)",
    "log_pair_visits_per_day": "mean of ln(pair_visit_count / (user_day_count + 5))",
    "user_venues_per_visit": "mean of user_venue_count / user_visit_count",
    "visits_relative_to_top_venue": "mean of pair_visit_count / the user's largest pair_visit_count",
    "repeat_visitor": "mean of [pair_visit_count > 1]",
    "pair_hour_deviation": "mean of abs(hours_since_day_start - the pair's average of it), where pair_visit_count > 1",
}

_LOYALTY_FEATURES = {
    f"visitor_{statistic}_{name}": f"{word} over the venue's users of {definition}"
    for name, definition in {
        "log_visit_count": "ln(pair_visit_count)",
        "log_visit_fraction": "ln(pair_visit_count / user_visit_count)",
        "log_visits_per_day": "ln(pair_visit_count / (user_day_count + 5))",
        "visits_per_visit_day": "pair_visit_count / the pair's distinct days",
        "log_span_days": "ln(1 + days from the pair's first visit to its last), where pair_visit_count > 1",
    }.items()
    for statistic, word in (("mean", "average"), ("max", "maximum"))
}

_SPATIAL_FEATURES = {
    **{f"neighbour_{rank}_distance_m": f"d({rank})" for rank in NEIGHBOUR_RANKS},
    **{f"density_{m}m": f"sum of exp(-d(k) / {m}) for k = 1 to 24" for m in (10, 40, 150)},
    **{f"density_{m}m": f"sum of exp(-d(k) / {m}) for k = 1 to 128" for m in (500, 1500, 5000)},
    **{f"checkin_density_{m}m": f"sum of c(k) * exp(-d(k) / {m}) for k = 1 to 24" for m in (40, 300)},
    "log_popularity_above_neighbours": "ln(visit_count) - the average of ln(c(k)) for k = 1 to 5",
    "neighbour_distance_ratio": "d(1) / (d(10) + 1)",
    "neighbour_isotropy": "middle eigenvalue / (largest + 1) of the sum of the outer products of o(k) for k = 1 to 8",
    "neighbour_asymmetry": "length of the average of o(k) / (the average of d(k) + 1) for k = 1 to 8",
}

# These follow the others in `measures`, if the input has durations.
DURATION_FEATURES = {
    "log_dwell": "mean of log_dwell, which is ln(1 + the visit's duration in minutes)",
    **{f"log_dwell_near_{center}": f"mean of gaussian(log_dwell - {center}, 0.6)" for center in LOG_DWELL_CENTERS},
    "log_dwell_std": "sample standard deviation of log_dwell",
    "log_dwell_min": "minimum of log_dwell",
    "log_dwell_max": "maximum of log_dwell",
    "departure_hour": "mean of (hours_since_day_start + the duration in hours)",
    "overnight": "mean of [hours_since_day_start + the duration in hours >= 24]",
}

# By column of `venue_rows`, then by feature name.
FEATURE_DEFINITIONS = {
    "rhythm": _define_temporal_features(),
    "habits": _define_behavior_features(),
    "measures": _USAGE_FEATURES | _CONTEXT_FEATURES | _LOYALTY_FEATURES | _SPATIAL_FEATURES,
}
# The names in each column, and in the concatenation of the three columns.
FEATURE_NAMES_BY_COLUMN = {column: tuple(features) for column, features in FEATURE_DEFINITIONS.items()}
FEATURE_NAMES = tuple(name for names in FEATURE_NAMES_BY_COLUMN.values() for name in names)
