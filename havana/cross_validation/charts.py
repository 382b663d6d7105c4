"""Bar charts of the scores, in the style of the paper's figures 3 to 5."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from havana.common.figure import PublicationFigure, escape_math
from havana.cross_validation.scores import METRIC_TITLES
from havana.cross_validation.trials import ALL_STATES
from havana.errors import UserError

HAVANA_COLOUR, BASELINE_COLOUR = "#1f6f8b", "#a9b4bb"
PROTOCOL_TITLES = {
    "venue": "held-out venues",
    "name": "held-out names (venues with the same name share a fold)",
    "paper": "the paper's protocol (most test venues are also in training)",
}


def write_charts(means: pd.DataFrame, deviations: pd.DataFrame, directory: Path) -> None:
    """Create `directory`, with a PNG and a PDF per protocol and state, from the result of `aggregate_results`."""
    directory.mkdir()
    for protocol, state in means.index.droplevel("model").unique():
        figure = plot_scores(means, deviations, protocol, state)
        for extension in ("png", "pdf"):
            figure.savefig(directory / f"{protocol}-{state}.{extension}", dpi=150)


def plot_scores(means: pd.DataFrame, deviations: pd.DataFrame, protocol: str, state: str) -> Figure:
    """Return one bar per model and metric, for the rows of `aggregate_results` with this `protocol` and `state`."""
    scores = means[means.index.droplevel("model").isin([(protocol, state)])].sort_values("macro_f1")
    if scores.empty:
        raise UserError(f"the results have no row with protocol {protocol!r} and state {state!r}.")
    models, errors = scores.index.get_level_values("model").map(escape_math), deviations.loc[scores.index].fillna(0)
    colours = [HAVANA_COLOUR if model in ("havana", "havana-plus") else BASELINE_COLOUR for model in models]
    figure = PublicationFigure(figsize=(10, 1.3 + 0.3 * len(scores)), layout="constrained")
    figure.suptitle(f"{'All states' if state == ALL_STATES else state}: {PROTOCOL_TITLES[protocol]}")
    subplots = figure.subplots(1, len(METRIC_TITLES), sharey=True)
    for axes, (metric, title) in zip(subplots, METRIC_TITLES.items(), strict=True):
        bars = axes.barh(models, 100 * scores[metric], xerr=100 * errors[metric], color=colours, capsize=2)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        axes.set(xlabel=f"{title} (%)", xlim=(0, 112), xticks=range(0, 101, 20))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
