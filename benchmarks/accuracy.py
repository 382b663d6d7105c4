"""Measures accuracy end to end: hides labels in an input file, runs `havana` on it, and scores the predictions.

DATA_DIRECTORY holds gowalla_ca.csv.gz, foursquare_nyc.csv.gz and foursquare_nyc_fine_categories.csv.
See docs/accuracy.md.
"""

import os
import subprocess
import sys
import zlib
from argparse import ArgumentParser
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import pandas as pd

from havana.metrics.scores import compute_macro_f1, compute_reliability, compute_summary_scores

DATASETS = ("gowalla_ca", "foursquare_nyc")
FOLDS = range(5)
CHECKIN_BIN_EDGES = [0, 1, 2, 5, 10, 30, np.inf]
BUILD_VIEWS_SCRIPT = Path(__file__).parents[1] / "spark_jobs" / "build_views.py"

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    data_directory: Path
    work_directory: Path

    def read_checkins(self, dataset: str) -> pd.DataFrame:
        """Return the check-ins of `dataset`. An unlabelled row has an empty `category`."""
        return read_text_table(self.data_directory / f"{dataset}.csv.gz")

    def annotate_checkins(
        self, run_name: str, checkins: pd.DataFrame, hidden_folds: Collection[int], *flags: object
    ) -> pd.DataFrame:
        """Run `havana annotate` without the labels of `hidden_folds`, and return `read_test_predictions` for them.

        The output goes to the subdirectory `run_name`. If it is already there, it is only scored again.
        """
        input_path, output_directory = self.work_directory / f"{run_name}.csv", self.work_directory / run_name
        if not (output_directory / "predictions.csv").exists():
            categories = checkins["category"].mask(is_in_folds(checkins, hidden_folds), "")
            checkins.assign(category=categories).to_csv(input_path, index=False)
            run_command("havana", "annotate", input_path, "--output", output_directory, *flags)
        return read_test_predictions(output_directory, checkins, hidden_folds)

    def cross_validate(self, run_name: str, checkins: pd.DataFrame) -> list[pd.DataFrame]:
        """Return the result of `annotate_checkins` for each hidden fold."""
        return map_in_parallel(lambda fold: self.annotate_checkins(f"{run_name}-{fold}", checkins, [fold]), FOLDS)


def read_text_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def run_command(*arguments: object) -> None:
    """Run a program of this Python environment on one thread. One process per core is faster than threads."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path, "OMP_NUM_THREADS": "1"}
    subprocess.run(list(map(str, arguments)), check=True, env=environment)


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def is_in_folds(checkins: pd.DataFrame, folds: Collection[int]) -> pd.Series:
    return checkins["venue_id"].map(lambda venue_id: zlib.crc32(venue_id.encode()) % len(FOLDS) in folds)


def read_test_predictions(output_directory: Path, checkins: pd.DataFrame, folds: Collection[int]) -> pd.DataFrame:
    """Return the predictions for the labelled venues of `folds`, with each one's most frequent label as `target`."""
    labelled = checkins[is_in_folds(checkins, folds) & (checkins["category"] != "")]
    targets = labelled.groupby("venue_id")["category"].agg(lambda labels: labels.value_counts(sort=False).idxmax())
    predictions = pd.read_parquet(output_directory / "predictions.parquet")
    return predictions.join(targets.rename("target"), on="venue_id", how="inner")


def print_scores(title: str, folds: list[pd.DataFrame]) -> None:
    """Print F1 as the mean over `folds`, and the other scores over their pooled venues."""
    scores = pd.DataFrame(compute_summary_scores(fold["target"], fold["predicted_category"]) for fold in folds)
    venues = pd.concat(folds)
    is_correct = (venues["target"] == venues["predicted_category"]).to_numpy()
    is_covered = [venue.target in venue.likely_categories for venue in venues.itertuples()]
    print(
        f"{title}: macro F1 {scores['macro_f1'].mean():.3f} {scores['macro_f1'].round(3).tolist()},",
        f"weighted F1 {scores['weighted_f1'].mean():.3f}, accuracy {is_correct.mean():.3f},",
        f"calibration error {compute_reliability(venues['confidence'].to_numpy(), is_correct)['expected_error']:.3f},",
        f"set coverage {np.mean(is_covered):.3f}, set size {venues['likely_categories'].map(len).mean():.1f}",
        flush=True,
    )


def score_each_dataset(title: str, predict_dataset: Callable[[str], pd.DataFrame]) -> None:
    for dataset, venues in zip(DATASETS, map_in_parallel(predict_dataset, DATASETS), strict=True):
        print_scores(f"{dataset}, {title}", [venues])


def measure_five_folds(workspace: Workspace) -> None:
    for dataset in DATASETS:
        folds = workspace.cross_validate(dataset, workspace.read_checkins(dataset))
        print_scores(f"{dataset}, five folds", folds)
        venues = pd.concat(folds)
        for checkin_bin, group in venues.groupby(pd.cut(venues["checkins"], CHECKIN_BIN_EDGES), observed=True):
            macro_f1 = compute_macro_f1(group["target"], group["predicted_category"])
            print(f"  {checkin_bin} check-ins: {len(group)} venues, macro F1 {macro_f1:.3f}")


def measure_few_labels(workspace: Workspace) -> None:
    score_each_dataset(
        "only fold 0 labelled",
        lambda dataset: workspace.annotate_checkins(f"{dataset}-few", workspace.read_checkins(dataset), FOLDS[1:]),
    )


def measure_no_labels(workspace: Workspace) -> None:
    """Predict each data set, without any label, with the model of the other."""

    def train_model(dataset: str) -> None:
        workspace.annotate_checkins(f"{dataset}-all", workspace.read_checkins(dataset), [])

    def predict_dataset(dataset: str) -> pd.DataFrame:
        checkins, output_directory = workspace.read_checkins(dataset), workspace.work_directory / f"{dataset}-none"
        input_path, views = output_directory.with_suffix(".csv"), output_directory / "views"
        (other_dataset,) = set(DATASETS) - {dataset}
        checkpoint = workspace.work_directory / f"{other_dataset}-all" / "model"
        checkins.drop(columns="category").to_csv(input_path, index=False)
        run_command("spark-submit", BUILD_VIEWS_SCRIPT, "--input", input_path, "--output", views)
        run_command("havana", "predict", "--views", views, "--checkpoint", checkpoint, "--output", output_directory)
        return read_test_predictions(output_directory, checkins, FOLDS)

    map_in_parallel(train_model, DATASETS)
    score_each_dataset("no labels, the other data set's model", predict_dataset)


def measure_subsampled_checkins(workspace: Workspace) -> None:
    checkins = workspace.read_checkins("foursquare_nyc").sample(frac=0.2, random_state=0)
    print_scores("foursquare_nyc subsampled to 20%, five folds", workspace.cross_validate("thinned", checkins))


def measure_class_counts(workspace: Workspace) -> None:
    checkins = workspace.read_checkins("foursquare_nyc")
    fine_categories = read_text_table(workspace.data_directory / "foursquare_nyc_fine_categories.csv")
    labels_by_class_count = {
        204: checkins["venue_id"].map(fine_categories.set_index("venue_id").iloc[:, 0]).fillna(""),
        2: checkins["category"].where(checkins["category"].isin(["Food", ""]), "Other"),
    }

    def predict_fold(class_count: int) -> pd.DataFrame:
        relabelled = checkins.assign(category=labels_by_class_count[class_count])
        return workspace.annotate_checkins(f"classes-{class_count}", relabelled, [0])

    results = map_in_parallel(predict_fold, labels_by_class_count)
    for class_count, venues in zip(labels_by_class_count, results, strict=True):
        print_scores(f"foursquare_nyc with {class_count} classes, fold 0", [venues])


def measure_masked_coordinates(workspace: Workspace) -> None:
    def predict_dataset(dataset: str) -> pd.DataFrame:
        checkins = workspace.read_checkins(dataset)
        return workspace.annotate_checkins(f"{dataset}-masked", checkins, [0], "--mask-coordinates", 200)

    score_each_dataset("coordinates masked to 200 m, fold 0", predict_dataset)


def measure_wrong_labels(workspace: Workspace) -> None:
    """Give 5% of the labelled venues another class at random, and count them among the first 100 suspect labels."""

    def count_detected_errors(dataset: str) -> None:
        checkins, generator = workspace.read_checkins(dataset), np.random.default_rng(0)
        labelled = checkins[checkins["category"] != ""]
        labels = labelled.groupby("venue_id")["category"].agg(lambda categories: categories.mode()[0])
        wrong_labels = labels.sample(frac=0.05, random_state=generator)
        wrong_labels = wrong_labels.map(lambda label: generator.choice(sorted(set(labels) - {label})))
        categories = checkins["venue_id"].map(wrong_labels).fillna(checkins["category"])
        workspace.annotate_checkins(f"{dataset}-wrong", checkins.assign(category=categories), [])
        suspects = read_text_table(workspace.work_directory / f"{dataset}-wrong" / "suspect_labels.csv")
        detected_count = suspects["venue_id"][:100].isin(wrong_labels.index).sum()
        print(f"{dataset}: {detected_count} of the first 100 suspects are among {len(wrong_labels)} wrong labels")

    map_in_parallel(count_detected_errors, DATASETS)


CASES = {
    "five_folds": measure_five_folds,
    "few_labels": measure_few_labels,
    "no_labels": measure_no_labels,
    "thinned": measure_subsampled_checkins,
    "classes": measure_class_counts,
    "masked": measure_masked_coordinates,
    "wrong_labels": measure_wrong_labels,
}


def run_cases(cases: dict[str, Callable[[Workspace], None]], description: str) -> None:
    """Run those of `cases` that the command line selects."""
    parser = ArgumentParser(description=description)
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument(
        "work_directory",
        type=Path,
        nargs="?",
        metavar="WORK_DIRECTORY",
        help="keeps the inputs and outputs, so that a finished run is only scored again (default: a temporary one)",
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in cases]:
        parser.error(f"unknown case {unknown[0]!r}. Choose from {', '.join(cases)}.")
    with TemporaryDirectory(prefix="havana-accuracy-") as temporary_directory:
        workspace = Workspace(args.data_directory, args.work_directory or Path(temporary_directory))
        workspace.work_directory.mkdir(parents=True, exist_ok=True)
        for case in args.cases or cases:
            cases[case](workspace)


if __name__ == "__main__":
    run_cases(CASES, __doc__)
