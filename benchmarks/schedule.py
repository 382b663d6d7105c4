"""Measures how many categories change between scheduled runs, and what their stability costs in macro F1.

DATA_DIRECTORY holds the data sets of accuracy.py. See docs/schedules.md.
"""

import json
import os
import shutil
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
from accuracy import DATASETS, is_in_folds, map_in_parallel, read_test_predictions, read_text_table, run_command

from havana.metrics.scores import compute_macro_f1

STEP_SCRIPT = Path(__file__).parents[1] / "deploy" / "step.sh"
GROWTH = 1.02


def run_schedule(input_path: Path, root: Path, retrain_days: str) -> Path:
    """Run all steps, and return the directory of the published run."""
    variables = {"INPUT": input_path, "ROOT": root, "RETRAIN_DAYS": retrain_days}
    run_command("env", *(f"HAVANA_{name}={value}" for name, value in variables.items()), STEP_SCRIPT, "all")
    return root / json.loads((root / "current.json").read_text())["run"]


def compute_changed_fraction(before: Path, after: Path) -> float:
    """Return the fraction of the venues without a label in both directories whose predicted category differs."""
    first, second = (
        pd.read_parquet(directory / "predictions.parquet").query("category.isna()") for directory in (before, after)
    )
    venues = first.merge(second, on="venue_id")
    return (venues["predicted_category_x"] != venues["predicted_category_y"]).mean()


def measure_dataset(checkins: pd.DataFrame, directory: Path, day_count: int, hidden_fold: int) -> pd.DataFrame:
    """Return one row per day and kind of run. Each day's input is a longer prefix of `checkins`."""
    visible = checkins.assign(category=checkins["category"].mask(is_in_folds(checkins, [hidden_fold]), ""))
    input_path, previous_runs, rows = directory / "checkins.csv", {}, []
    directory.mkdir(parents=True)
    for day in range(day_count + 1):
        visible[: round(len(visible) / GROWTH ** (day_count - day))].to_csv(input_path, index=False)
        runs = {"retrained": run_schedule(input_path, directory / "retrained", retrain_days="")}
        if day:
            runs["predict-only"] = run_schedule(input_path, directory / "predict-only", retrain_days="7")
        else:
            runs["predict-only"] = runs["retrained"]
            shutil.copytree(directory / "retrained", directory / "predict-only")
        # Outside a schedule, the retrained model gives the predictions of `havana annotate`.
        flags = ["--views", runs["retrained"] / "views", "--checkpoint", runs["retrained"] / "model"]
        runs["fresh"] = directory / f"fresh-{day}" if day else runs["retrained"]
        if day:
            run_command("havana", "predict", *flags, "--output", runs["fresh"])
        for kind, previous_run in previous_runs.items():
            venues = read_test_predictions(runs[kind], checkins, [hidden_fold])
            macro_f1 = compute_macro_f1(venues["target"], venues["predicted_category"])
            rows.append((day, kind, compute_changed_fraction(previous_run, runs[kind]), macro_f1))
        previous_runs = runs
    return pd.DataFrame(rows, columns=["day", "kind", "changed", "macro_f1"])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("work_directory", type=Path, help="must not exist")
    parser.add_argument("--days", type=int, default=3, help="runs after the first, each with 2%% more check-ins")
    parser.add_argument("--shuffle", action="store_true", help="add random check-ins, instead of the next in time")
    parser.add_argument("--fold", type=int, default=0, help="the fold whose labels are hidden and scored")
    args = parser.parse_args()
    os.environ.setdefault("HAVANA_KEY", "benchmark")

    def measure_named_dataset(name: str) -> pd.DataFrame:
        checkins = read_text_table(args.data_directory / f"{name}.csv.gz")
        checkins = (
            checkins.sample(frac=1, random_state=0) if args.shuffle else checkins.sort_values("time", kind="stable")
        )
        return measure_dataset(checkins, args.work_directory.resolve() / name, args.days, args.fold)

    for name, results in zip(DATASETS, map_in_parallel(measure_named_dataset, DATASETS), strict=True):
        print(f"{name}:\n{results.pivot(index='day', columns='kind').round(4).to_string()}")


if __name__ == "__main__":
    main()
