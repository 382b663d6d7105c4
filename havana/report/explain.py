"""Formats a venue's explanation for the terminal. `havana explain` is for the data's owner, and hides no venue."""

from collections.abc import Iterator, Sequence
from unicodedata import category, east_asian_width

import numpy as np
import pyarrow.compute as pc

from havana.data.labels import NO_LABEL
from havana.errors import UserError
from havana.inference.stored_predictions import StoredPredictions
from havana.report.attributions import Attributions, decode_log_odds
from havana.report.explanations import Explanations, explain_venues
from havana.report.formatting import SOURCE_TITLES, format_count, format_distance
from havana.report.neighbours import EDGE_UNITS, NEIGHBOUR_VIEWS, NO_NEIGHBOURS, SPATIAL_VIEWS, NeighbourCounts
from havana.schema import NO_VENUE

SPARKLINE_CHARACTERS = " ▁▂▃▄▅▆▇█"
HOUR_AXIS = "0     6     12    18    "
MAX_BAR_WIDTH = 20
JOINERS = "\u200c\u200d"  # not printable, but part of the spelling in Persian, Indic scripts and emoji


def format_explanation(run: StoredPredictions, attributions: Attributions, venue_id: str) -> str:
    """Return the explanation of the prediction for `venue_id` as text, without control characters."""
    # A command-line argument may hold lone surrogates, which Arrow rejects.
    venue_index = pc.index(run.predictions["venue_id"], venue_id.encode(errors="replace").decode()).as_py()
    if venue_index < 0:
        raise UserError(f"there is no venue {venue_id!r} in these results. Use a venue_id from predictions.csv.")
    all_venues = np.arange(run.views.venue_count)
    (explanation,) = explain_venues(run, attributions, all_venues[[venue_index]], all_venues, run.labels.classes)
    sections = [
        _format_prediction(run, venue_index, explanation, attributions),
        _format_hourly_profiles(explanation, run.labels.targets[venue_index], attributions),
        _format_neighbour_counts(explanation, attributions.classes),
        _format_neighbours(run, explanation),
        _format_influences(explanation, attributions),
        _format_word_influences(explanation),
    ]
    return "\n\n".join("\n".join(lines) for lines in map(list, sections) if lines)


def _format_prediction(
    run: StoredPredictions, venue_index: int, explanation: Explanations, attributions: Attributions
) -> Iterator[str]:
    (venue,) = run.predictions.slice(venue_index, 1).to_pylist()
    visitor_count = run.views.read_venues("users")["users"][venue_index].as_py()
    visits = f"{format_count(venue['checkins'], 'check-in')} by {format_count(visitor_count, 'visitor')}"
    visits, location = visits if visitor_count else "no check-ins", (venue["latitude"], venue["longitude"])
    yield _escape_control_characters(
        f"Venue {venue['venue_id']}: {visits}, at {', '.join(str(round(degrees, 6)) for degrees in location)}"
    )
    rows = [("Name", name) for name in run.get_names(np.array([venue_index])) if name]
    rows.append(("Given", venue["category"] or "no category"))
    probabilities = [
        f"{attributions.classes[class_index]} {percentage}%"
        for class_index, percentage in zip(explanation.top_classes[0], explanation.top_percentages[0], strict=True)
        if class_index != NO_LABEL
    ]
    if probabilities:
        rows += [("Predicted", probabilities[0]), ("Alternatives", ", ".join(probabilities[1:]))]
    if reason := explanation.reasons[0]:
        rows.append(("Reason", reason))
    yield from _align_columns(rows)
    if not probabilities:
        message = attributions.no_prediction_message if visitor_count else attributions.unvisited_no_prediction_message
        yield f"  {message}"


def _format_hourly_profiles(explanation: Explanations, label: int, attributions: Attributions) -> Iterator[str]:
    if not any(explanation.hourly_checkins[0]):
        return
    profiles = [("This venue", np.array(explanation.hourly_checkins[0]))]
    profiles += [
        (attributions.classes[index], np.array(attributions.class_profiles[index]))
        for index in dict.fromkeys([explanation.top_classes[0][0], label])
        if index != NO_LABEL and any(attributions.class_profiles[index])
    ]
    rows = [("", "Weekdays", "Weekends")]
    for title, profile in profiles:
        levels = np.ceil(profile / profile.max() * (len(SPARKLINE_CHARACTERS) - 1)).astype(int)
        sparkline = "".join(SPARKLINE_CHARACTERS[level] for level in levels)
        rows.append((title, sparkline[:24], sparkline[24:]))
    yield "Check-ins by hour, compared with the category average"
    yield from _align_columns([*rows, ("", HOUR_AXIS, HOUR_AXIS)])


def _format_neighbour_counts(explanation: Explanations, class_names: list[str]) -> Iterator[str]:
    if (predicted_class := explanation.top_classes[0][0]) == NO_LABEL:
        return
    rows = []
    for index, view in enumerate(NEIGHBOUR_VIEWS):
        counts, tenths = NeighbourCounts(*explanation.neighbour_counts[0, index]), explanation.agreeing_tenths[0, index]
        labelled = f"{counts.labelled_agreeing} of {counts.labelled_agreeing + counts.labelled_other}"
        unlabelled = f"{counts.unlabelled_agreeing} of {counts.unlabelled_agreeing + counts.unlabelled_other}"
        text = f"about {10 * tenths}%" if view in SPATIAL_VIEWS else f"{labelled} labelled, {unlabelled} unlabelled"
        rows.append((SOURCE_TITLES[view], "no neighbours" if tenths == NO_NEIGHBOURS else text))
    yield _escape_control_characters(f"Neighbours that are {class_names[predicted_class]}, or are predicted to be")
    yield from _align_columns(rows)


def _format_neighbours(run: StoredPredictions, explanation: Explanations) -> Iterator[str]:
    """The name ends its line, so that right-to-left text cannot reorder the other columns."""
    rows = []
    for view, venues, values in zip(EDGE_UNITS, explanation.neighbours[0], explanation.edge_values[0], strict=True):
        indices = np.array([index for index in venues if index != NO_VENUE], int)
        neighbours = run.predictions.select(["venue_id", "category", "predicted_category"]).take(indices).to_pylist()
        for rank, (neighbour, name) in enumerate(zip(neighbours, run.get_names(indices), strict=True)):
            prediction = neighbour["predicted_category"]
            category_text = neighbour["category"] or (f"{prediction} (predicted)" if prediction else "no category")
            edge_text = _format_edge(values[rank], EDGE_UNITS[view], bool(run.mask_metres))
            rows.append(
                ("" if rank else SOURCE_TITLES[view], category_text, edge_text, neighbour["venue_id"], name or "")
            )
    yield "Strongest neighbours" if rows else "No neighbours."
    yield from _align_columns(rows)


def _format_edge(value: int, unit: str, is_masked: bool) -> str:
    return "about " * is_masked + format_distance(value) if unit == "metre" else format_count(value, unit)


def _format_influences(explanation: Explanations, attributions: Attributions) -> Iterator[str]:
    if not (sources := attributions.sources):
        yield attributions.no_influence_message
    elif influences := explanation.influences[0]:
        predicted_name = attributions.classes[explanation.top_classes[0][0]]
        yield _escape_control_characters(f"Influence of each view, in log-odds for (+) or against (-) {predicted_name}")
        bars = _format_signed_bars(decode_log_odds(influences))
        yield from _align_columns([(SOURCE_TITLES[source], *bar) for source, bar in zip(sources, bars, strict=True)])


def _format_word_influences(explanation: Explanations) -> Iterator[str]:
    if words := explanation.words[0]:
        bars = _format_signed_bars(decode_log_odds(explanation.word_influences[0]))
        yield "Strongest words of the name"
        yield from _align_columns([(*bar, word) for word, bar in zip(words, bars, strict=True)])


def _format_signed_bars(log_odds: Sequence[float]) -> list[tuple[str, str]]:
    """Return each of `log_odds` as a number and as a bar of up to MAX_BAR_WIDTH signs."""
    width_per_unit = MAX_BAR_WIDTH / max(1, *map(abs, log_odds))
    return [(f"{value:+.2f}", ("-" if value < 0 else "+") * round(width_per_unit * abs(value))) for value in log_odds]


def _align_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    escaped_rows = [list(map(_escape_control_characters, row)) for row in rows]
    widths = [max(map(_get_display_width, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        fields = (text + " " * (width - _get_display_width(text)) for text, width in zip(row, widths, strict=True))
        yield f"  {'  '.join(fields)}".rstrip()


def _get_display_width(text: str) -> int:
    """Wide and full-width characters take two terminal columns, and combining marks and joiners none."""
    spacing_characters = (character for character in text if category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in spacing_characters)


def _escape_control_characters(text: str) -> str:
    """Ids, names and categories come from the input, and a terminal would interpret their control characters."""
    return "".join(
        character if character.isprintable() or character in JOINERS else ascii(character)[1:-1] for character in text
    )
