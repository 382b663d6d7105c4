"""What the figures of a run show. It stays in memory, because the run's files may be temporary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from havana.inference.stored_predictions import StoredPredictions
from havana.report.categories import compute_hourly_profiles, get_final_classes, get_predicted_classes
from havana.report.privacy import find_visible_venues, redact_class_names
from havana.report.totals import ClassSummary, summarize_classes


@dataclass(frozen=True)
class PlotData:
    venues: pd.DataFrame  # `state, latitude, longitude, confidence, is_visible`, and three columns of class indices
    classes: list[ClassSummary]  # the largest first
    hourly_profiles: np.ndarray  # of the visible venues, by class index

    @classmethod
    def from_predictions(cls, run: StoredPredictions) -> Self:
        is_visible = find_visible_venues(run, private=False)
        venues = run.predictions.select(["state", "latitude", "longitude", "confidence"]).to_pandas()
        venues = venues.assign(
            is_visible=is_visible,
            given_class=run.labels.targets,
            predicted_class=get_predicted_classes(run),
            final_class=get_final_classes(run),
        )
        classes = summarize_classes(run, redact_class_names(run, is_visible))
        return cls(venues, classes, compute_hourly_profiles(run, is_visible)[0])
