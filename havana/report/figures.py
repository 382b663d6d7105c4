"""The report's charts as matplotlib figures. They show the largest classes, and merge or omit the others."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from havana.common.figure import PublicationFigure, escape_math
from havana.data.labels import NO_LABEL
from havana.errors import UserError
from havana.metrics.scores import compute_merged_confusion_matrix, compute_reliability
from havana.report.plot_data import PlotData
from havana.report.totals import CLASS_COLOURS, DEFAULT_COLOUR, ClassSummary

OTHERS_TITLE = "All others"
MAX_VECTOR_POINTS = 20_000  # more make a PDF slow to open
PROFILE_COLUMNS = 4


def plot_map(data: PlotData, state: str | None, private: bool) -> Figure:
    """Return the venues of `state`, or all, by their given or else predicted class. `private` includes hidden ones."""
    venues = data.venues if state is None else data.venues[data.venues["state"] == state.upper()]
    if venues.empty:
        raise UserError(f"`state` is {state!r}, but the venues are in {', '.join(sorted(set(data.venues['state'])))}.")
    if (venues := venues[venues["is_visible"] | private]).empty:
        raise UserError("every venue is hidden, because it may be a home. Pass private=True, and do not share the map.")
    figure = PublicationFigure(figsize=(8, 6), layout="constrained")
    axes, classes = figure.subplots(), _get_largest_classes(data)
    colours = venues["final_class"].map({each.class_index: each.colour for each in classes}).fillna(DEFAULT_COLOUR)
    # One collection, because with one per class the last would cover the others.
    size, is_dense = np.clip(20_000 / len(venues), 1, 16), len(venues) > MAX_VECTOR_POINTS
    axes.scatter(venues["longitude"], venues["latitude"], size, colours, linewidths=0, rasterized=is_dense)
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(1 / np.cos(np.radians(venues["latitude"].median())), adjustable="datalim")
    axes.ticklabel_format(useOffset=False)
    names = {each.colour: escape_math(each.name) for each in classes} | {DEFAULT_COLOUR: OTHERS_TITLE}
    names = {colour: name for colour, name in names.items() if (colours == colour).any()}
    handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in names]
    figure.legend(handles, names.values(), loc="outside right upper", frameon=False)
    return figure


def plot_confusion_matrix(data: PlotData) -> Figure:
    """Return the counts by given class (rows) and predicted class (columns), shaded by their fraction of the row."""
    venues, classes = _select_held_out_venues(data), _get_largest_classes(data)
    class_indices = [each.class_index for each in classes]
    counts = compute_merged_confusion_matrix(
        venues["given_class"].to_numpy(), venues["predicted_class"].to_numpy(), len(data.classes), class_indices
    )
    names = [*(escape_math(each.name) for each in classes), OTHERS_TITLE][: len(counts)]
    fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    figure = PublicationFigure(figsize=(6.5, 6), layout="constrained")
    axes = figure.subplots()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="given")
    return figure


def plot_calibration(data: PlotData, reliability: dict[str, Any] | None) -> Figure:
    """Return the reliability diagram of `reliability`, the `calibration` in metrics.json, or else of the labels."""
    if not reliability:
        venues = _select_held_out_venues(data)
        is_correct = venues["given_class"] == venues["predicted_class"]
        reliability = compute_reliability(venues["confidence"].to_numpy(), is_correct.to_numpy())
    bins = pd.DataFrame(reliability["bins"])
    figure = PublicationFigure(figsize=(4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color=DEFAULT_COLOUR)
    axes.plot(bins["confidence"], bins["accuracy"], color=CLASS_COLOURS[1])
    axes.scatter(
        bins["confidence"], bins["accuracy"], 10 + 300 * bins["venues"] / bins["venues"].sum(), CLASS_COLOURS[1]
    )
    axes.set(xlabel="confidence", ylabel="accuracy", title=f"Calibration error {reliability['expected_error']:.3f}")
    return figure


def plot_hourly_profiles(data: PlotData) -> Figure:
    """Return one panel per class, with the fraction of its visits that start in each hour of one day."""
    classes = _get_largest_classes(data)
    column_count = min(len(classes), PROFILE_COLUMNS)
    row_count = ceil(len(classes) / column_count)
    figure = PublicationFigure(figsize=(2.5 * column_count, 0.7 + 2 * row_count), layout="constrained")
    for number, summary in enumerate(classes, 1):
        axes = figure.add_subplot(row_count, column_count, number, sharey=next(iter(figure.axes), None))
        weekday_hours, weekend_hours = data.hourly_profiles[summary.class_index].reshape(2, -1)
        lines = axes.plot(weekday_hours / 5, "-", weekend_hours / 2, "--", color=summary.colour)
        axes.set(title=escape_math(summary.name), xticks=range(0, 24, 6))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("local hour", fontsize="medium")
    figure.supylabel("fraction of the visits", fontsize="medium")
    figure.legend(lines, ["a weekday", "a weekend day"], loc="outside upper right", ncols=2, frameon=False)
    return figure


def _get_largest_classes(data: PlotData) -> list[ClassSummary]:
    return data.classes[: len(CLASS_COLOURS)]


def _select_held_out_venues(data: PlotData) -> pd.DataFrame:
    venues = data.venues[(data.venues[["given_class", "predicted_class"]] != NO_LABEL).all(axis=1)]
    if venues.empty:
        raise UserError("this figure requires labelled venues with a prediction, and there are none. Pass `labels=`.")
    return venues
