"""Measures accuracy and confidence with no or few labels. See docs/few-labels.md and docs/confidence.md.

DATA_DIRECTORY holds the data sets of accuracy.py and names.py. The views are built without any label. Each run gives
its labels as --labels would, and is scored on the other venues.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch
from accuracy import Workspace, map_in_parallel, run_cases
from names import CONTEXT, build_views

from havana.config.settings import Config
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import build_prediction_table, read_venue_columns
from havana.inference.review_lists import select_venues_to_label
from havana.metrics.scores import compute_macro_f1, find_precision_thresholds
from havana.text.encoder import TextEncoder
from havana.training.ensemble import train_model
from havana.training.transfer.classes import read_training_labels

DATASETS = ("gowalla_nyc", "bandung", "gowalla_ca", "foursquare_nyc")
SEEDS = range(5)
CURVE_SEEDS = {0: 1, 50: 3, 200: 3, 1000: 1}  # by label count
CONFIDENCE_LABEL_COUNT, ACTIVE_LABEL_COUNT, CLASS_COUNT = 500, 200, 10


@dataclass(frozen=True)
class City:
    name: str
    views: Views
    truth: pd.Series  # the category by venue id

    def annotate_with_labels(self, venue_ids: list[str], seed: int = 0, **settings: object) -> PredictionRun:
        """Train with the labels of `venue_ids`. `seed` changes the hashes of the ids, and so all random choices."""
        config, labelling = Config(seed=seed, **settings), Labelling(corrections=self.truth[venue_ids].to_dict())
        labels = read_training_labels(self.views, config, labelling)
        labels = replace(labels, keys=labels.keys * (2 * seed + 1))
        model = train_model(self.views, labels, config, CONTEXT, labelling=labelling)
        probabilities = model.predict(self.views, labels, config.reader, CONTEXT)
        venues = read_venue_columns(self.views, labelling, None)
        table = build_prediction_table(venues, probabilities, model.classes, model.calibration)
        return PredictionRun(self.views, labels, table, None, labelling, model, model.metrics)

    def sample_ids(self, count: int, seed: int, weights: pd.Series | None = None) -> list[str]:
        chance = None if weights is None else weights[self.truth.index] / weights[self.truth.index].sum()
        return np.random.default_rng(seed).choice(self.truth.index, count, replace=False, p=chance).tolist()

    def follow_label_next(self, count: int, round_count: int, seed: int) -> list[str]:
        """Return the venues that a user labels, from the top of the list, in `round_count` equal rounds."""
        venue_ids: list[str] = []
        for _ in range(round_count):
            run = self.annotate_with_labels(venue_ids, seed)
            listed = select_venues_to_label(run, run.model.create_loader(self.views, "pyarrow", CONTEXT))
            listed_ids = run.predictions["venue_id"].take(listed).to_pylist()
            venue_ids += [each for each in listed_ids if each in self.truth][: count // round_count]
        return venue_ids

    def join_truth(self, run: PredictionRun, excluded_ids: list[str]) -> pd.DataFrame:
        return run.predictions.to_pandas().join(self.truth.drop(excluded_ids).rename("target"), "venue_id", "inner")

    def score_run(self, run: PredictionRun, excluded_ids: list[str]) -> float:
        venues = self.join_truth(run, excluded_ids)
        return compute_macro_f1(venues["target"], venues["predicted_category"].fillna(""))


def load_city(workspace: Workspace, dataset: str, only_known: bool = False, column: str = "category") -> City:
    """With `only_known`, venues without a category are left out, so that every estimate has a truth."""
    checkins = workspace.read_checkins(dataset)
    truth = checkins[checkins[column] != ""].groupby("venue_id")[column].agg(lambda labels: labels.mode()[0])
    is_known, run_name = checkins["venue_id"].isin(truth.index), f"{dataset}-unlabelled"
    if only_known and is_known.mean() < 0.99:
        checkins, run_name = checkins[is_known], f"{run_name}-known"
    checkins = checkins.drop(columns=["category", "fine_category"], errors="ignore")
    return City(dataset, build_views(workspace, run_name, checkins), truth)


def run_trials(
    workspace: Workspace, function: Callable[..., dict[str, object]], settings: list[tuple], only_known: bool
) -> pd.DataFrame:
    """Return `function(city, *arguments)` for each data set and each of `settings`, with one process per core."""
    cities = map_in_parallel(lambda dataset: load_city(workspace, dataset, only_known), DATASETS)
    trials = [(city, *arguments) for city in cities for arguments in settings]
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        results = pd.DataFrame(pool.map(function, *zip(*trials, strict=True)))
    results.insert(0, "dataset", [city.name for city, *_ in trials])
    results.to_csv(workspace.work_directory / f"{function.__name__}.csv", index=False)
    return results


def score_random_labels(city: City, count: int, seed: int) -> dict[str, object]:
    venue_ids = city.sample_ids(count, seed)
    return {"labels": count, "macro_f1": city.score_run(city.annotate_with_labels(venue_ids, seed), venue_ids)}


def measure_learning_curve(workspace: Workspace) -> None:
    settings = [(count, seed) for count, seed_count in CURVE_SEEDS.items() for seed in range(seed_count)]
    results = run_trials(workspace, score_random_labels, settings, only_known=False)
    print(results.pivot_table("macro_f1", "dataset", "labels").round(3))


def score_estimates(city: City, scheme: str, seed: int) -> dict[str, object]:
    checkins = city.views.read_venues("venue_id", "checkins").to_pandas().set_index("venue_id")["checkins"]
    if scheme == "label_next":
        venue_ids = city.follow_label_next(CONFIDENCE_LABEL_COUNT, 2, seed)
    elif scheme == "busiest":
        venue_ids = checkins[city.truth.index].nlargest(CONFIDENCE_LABEL_COUNT).index.tolist()
    else:
        venue_ids = city.sample_ids(CONFIDENCE_LABEL_COUNT, seed, checkins if scheme == "by_checkins" else None)
    run = city.annotate_with_labels(venue_ids, seed)
    venues, metrics = city.join_truth(run, venue_ids), run.model.metrics
    confidence, is_correct = (
        venues["confidence"].to_numpy(),
        (venues["target"] == venues["predicted_category"]).to_numpy(),
    )
    result: dict[str, object] = {"scheme": scheme, "is_null": metrics["expected_accuracy"] is None}
    if result["is_null"]:
        return result
    (low, high), accuracy = metrics["expected_accuracy_interval"], is_correct.mean()
    result |= {
        "bias": metrics["expected_accuracy"] - accuracy,
        "error": abs(metrics["expected_accuracy"] - accuracy),
        "held_out_error": abs(metrics["accuracy"] - accuracy),
        "width": high - low,
        "covered": float(low <= accuracy <= high),
        "confidence_error": abs(confidence.mean() - accuracy),
        "set_coverage": np.mean([venue.target in venue.likely_categories for venue in venues.itertuples()]),
    }
    for precision in (0.8, 0.9):
        if threshold := metrics["share_at_precision"][f"{precision}"]:
            result[f"delivered_{precision}"] = is_correct[confidence >= threshold["min_confidence"]].mean()
        else:  # the fraction of venues that a threshold chosen with the truth would accept
            threshold = find_precision_thresholds(confidence, is_correct)[f"{precision}"]
            result[f"missed_{precision}"] = threshold["share"] if threshold else 0
    return result


def measure_confidence(workspace: Workspace) -> None:
    settings = [(scheme, seed) for scheme in ("random", "by_checkins", "label_next") for seed in SEEDS]
    results = run_trials(workspace, score_estimates, [*settings, ("busiest", 0)], only_known=True)
    for keys in ["dataset", "scheme"], ["scheme"]:
        print(results.groupby(keys).mean(numeric_only=True).round(3).to_string())
    print(results.filter(regex="width|missed").agg(["max", "count"]).round(3))


def score_label_next(city: City, seed: int) -> dict[str, object]:
    """Each pair of runs is scored on the venues that neither has labelled."""
    random_ids, gains = city.sample_ids(ACTIVE_LABEL_COUNT, seed), {}
    random_run = city.annotate_with_labels(random_ids, seed)
    for round_count in 1, 4:
        listed_ids = city.follow_label_next(ACTIVE_LABEL_COUNT, round_count, seed)
        runs = city.annotate_with_labels(listed_ids, seed), random_run
        listed_f1, random_f1 = (city.score_run(run, [*{*listed_ids, *random_ids}]) for run in runs)
        gains[f"gain in {round_count} rounds"] = listed_f1 - random_f1
    return gains


def measure_label_next(workspace: Workspace) -> None:
    results = run_trials(workspace, score_label_next, [(seed,) for seed in SEEDS], only_known=True)
    print(results.groupby("dataset").mean().round(3))


def measure_own_classes(workspace: Workspace) -> None:
    """Predict bandung's most common fine categories from their names alone, and score the venues that have one."""
    city = load_city(workspace, "bandung", column="fine_category")
    classes = sorted(city.truth.value_counts().index[:CLASS_COUNT])
    city = replace(city, truth=city.truth[city.truth.isin(classes)])
    run = city.annotate_with_labels([], classes=classes)
    print(f"--classes: macro F1 {city.score_run(run, []):.3f}")
    venues, encoder = city.join_truth(run, []), TextEncoder.resolve(Config().text_encoder)
    assert encoder
    names, phrases = (encoder.encode(texts, CONTEXT.device) for texts in (venues["name"].fillna("").tolist(), classes))
    nearest = np.array(classes)[(names.astype(np.float32) @ phrases.T).argmax(axis=1)]
    print(f"similarity to the class names: macro F1 {compute_macro_f1(venues['target'], nearest):.3f}")


CASES = {
    "curve": measure_learning_curve,
    "classes": measure_own_classes,
    "confidence": measure_confidence,
    "label_next": measure_label_next,
}

if __name__ == "__main__":
    run_cases(CASES, __doc__)
