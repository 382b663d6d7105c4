"""Measures the quality gate's label-free statistics on ordinary and on corrupt changes of real check-ins.

DATA_DIRECTORY holds gowalla_ca.csv.gz, foursquare_nyc.csv.gz, gowalla_nyc.csv.gz and bandung.csv.gz.
See docs/schedules.md.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from accuracy import BUILD_VIEWS_SCRIPT, Workspace, run_cases, run_command

from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.schedule import visit_checks
from havana.schedule.agreement_checks import compute_agreement
from havana.schedule.visit_checks import HOURS_PER_DAY, VisitStatistics
from havana.training.ensemble import train_model
from havana.training.model import TrainedModel
from havana.training.model_files import open_model

TIME_ZONES = {
    "gowalla_ca": "America/Los_Angeles",
    "foursquare_nyc": "America/New_York",
    "gowalla_nyc": "America/New_York",
    "bandung": "Asia/Jakarta",
}
CONTEXT = DistributedContext()
FEW_LABEL_COUNT = 50


def read_sorted_checkins(workspace: Workspace, dataset: str) -> pd.DataFrame:
    checkins = workspace.read_checkins(dataset)
    checkins["time"] = pd.to_datetime(checkins["time"]).dt.tz_convert(TIME_ZONES[dataset])
    return checkins.sort_values("time", kind="stable", ignore_index=True)


def select_period(checkins: pd.DataFrame, start: float, stop: float) -> pd.DataFrame:
    """Return the rows from the fraction `start` of the sorted `checkins` to the fraction `stop`."""
    return checkins[int(start * len(checkins)) : int(stop * len(checkins))]


def shuffle_column(checkins: pd.DataFrame, column: str) -> pd.DataFrame:
    return checkins.assign(**{column: checkins[column].sample(frac=1, random_state=0).array})


def create_changes(checkins: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Return the published and the new check-ins of each change."""
    published, times = select_period(checkins, 0, 0.9), checkins["time"]
    periods = {
        "10% more": (0, 0.9, 0, 1),
        "doubled": (0, 0.5, 0, 1),
        "tenfold": (0, 0.1, 0, 1),
        "doubled, early": (0, 0.02, 0, 0.04),
        "disjoint halves": (0, 0.5, 0.5, 1),
        "disjoint tenths": (0.8, 0.9, 0.9, 1),
        "disjoint fiftieths": (0.96, 0.98, 0.98, 1),
    }
    corrupt = {
        **{f"shifted {hours} h": checkins.assign(time=times + pd.Timedelta(hours=hours)) for hours in (2, 3, -5, 12)},
        "dates only": checkins.assign(time=times.dt.normalize()),
        "no PM": checkins.assign(time=times - pd.to_timedelta(times.dt.hour // 12 * 12, "h")),
        "times shuffled": shuffle_column(checkins, "time"),
        "users shuffled": shuffle_column(checkins, "user_id"),
        "one user": checkins.assign(user_id="0"),
        "one user per row": checkins.assign(user_id=checkins.index),
    }
    ordinary = {
        name: (select_period(checkins, *bounds[:2]), select_period(checkins, *bounds[2:]))
        for name, bounds in periods.items()
    }
    return ordinary | {name: (published, new) for name, new in corrupt.items()}


def compute_visit_statistics(checkins: pd.DataFrame, venue_ids: pd.Index) -> VisitStatistics:
    checkins = checkins.assign(venue=venue_ids.get_indexer(checkins["venue_id"])).query("venue >= 0")
    hour_counts = np.zeros((len(venue_ids), HOURS_PER_DAY), int)
    np.add.at(hour_counts, (checkins["venue"], checkins["time"].dt.hour), 1)
    pairs = checkins.groupby(["venue", "user_id"]).size().reset_index(name="checkins")
    users = pd.factorize(pairs["user_id"])[0]
    return VisitStatistics.from_counts(hour_counts, pairs["venue"].to_numpy(), users, pairs["checkins"].to_numpy())


def measure_visit_checks(workspace: Workspace) -> None:
    for dataset in TIME_ZONES:
        for name, runs in create_changes(read_sorted_checkins(workspace, dataset)).items():
            counts = pd.concat([run["venue_id"].value_counts() for run in runs], axis=1, join="inner")
            venue_ids = counts.index[counts.min(axis=1) >= 2]
            if len(venue_ids) < visit_checks.MIN_VENUES:
                continue
            published, new = (compute_visit_statistics(run, venue_ids) for run in runs)
            hours, users = visit_checks.compare_concentrations(published, new)
            print(
                f"{dataset}, {name}: {len(venue_ids)} venues,",
                f"hour distance {visit_checks.compute_hour_distances(published, new)[0]:.2f},",
                f"hour ratio {hours.new / hours.published:.2f}, user ratio {users.new / users.published:.2f},",
                (visit_checks.check_visits(published, new) or "passes").split(":")[0].split(" against")[0],
                flush=True,
            )


def build_views(workspace: Workspace, run_name: str, checkins: pd.DataFrame) -> Views:
    input_path, directory = workspace.work_directory / f"{run_name}.csv", workspace.work_directory / run_name / "views"
    if not directory.exists():
        checkins.to_csv(input_path, index=False)
        run_command("spark-submit", BUILD_VIEWS_SCRIPT, "--input", input_path, "--output", directory)
    return Views.open(directory)


def predict_without_labels(model: TrainedModel, views: Views) -> pd.Series:
    """Return the predicted class index by venue id."""
    labels = read_labels(views, model.classes, hidden=np.ones(views.venue_count, bool))
    classes = model.predict(views, labels, "pyarrow", CONTEXT).argmax(axis=1)
    return pd.Series(classes, views.read_venues("venue_id")["venue_id"].to_pylist())


def print_agreement(title: str, first: pd.Series, second: pd.Series) -> None:
    agreement = compute_agreement(*(series.to_numpy() for series in first.align(second, "inner")))
    print(f"{title}: kappa {agreement.value:.2f}", flush=True)


def measure_data_agreement(workspace: Workspace) -> None:
    """A model of foursquare_nyc predicts the venues of gowalla_ca, before and after each change."""
    workspace.annotate_checkins("foursquare_nyc-all", workspace.read_checkins("foursquare_nyc"), [])
    model = open_model(workspace.work_directory / "foursquare_nyc-all" / "model")
    checkins = read_sorted_checkins(workspace, "gowalla_ca")
    inputs = {
        "all": checkins,
        "first_90": select_period(checkins, 0, 0.9),
        "first_half": select_period(checkins, 0, 0.5),
        "second_half": select_period(checkins, 0.5, 1),
        "times_shuffled": shuffle_column(checkins, "time"),
        "users_shuffled": shuffle_column(checkins, "user_id"),
    }
    predictions = {
        name: predict_without_labels(model, build_views(workspace, f"gowalla_ca-{name}", rows))
        for name, rows in inputs.items()
    }
    changes = [("first_90", name) for name in ("all", "times_shuffled", "users_shuffled")]
    for published, new in [*changes, ("first_half", "all"), ("first_half", "second_half")]:
        print_agreement(f"{published} to {new}", predictions[published], predictions[new])


def measure_model_agreement(workspace: Workspace) -> None:
    """Models that are trained on the same few labels predict the venues of gowalla_ca."""
    views = build_views(workspace, "gowalla_ca-all", read_sorted_checkins(workspace, "gowalla_ca"))
    truth = read_labels(views)
    hidden = np.ones(views.venue_count, bool)
    hidden[np.random.default_rng(0).choice(np.flatnonzero(truth.known), FEW_LABEL_COUNT, replace=False)] = False
    labels = read_labels(views, hidden=hidden)
    configs = {f"seed {seed}": Config(seed=seed) for seed in range(2)}
    configs["untrained"] = Config().with_training({"min_steps": 1, "max_steps": 1, "learning_rate": 1e-9})
    predictions = {}
    for name, config in configs.items():
        probabilities = train_model(views, labels, config, CONTEXT).predict(views, labels, "pyarrow", CONTEXT)
        predictions[name] = pd.Series(probabilities.argmax(axis=1))
    for first, second in combinations(predictions, 2):
        print_agreement(f"{first} and {second}", predictions[first], predictions[second])


CASES = {"visits": measure_visit_checks, "data": measure_data_agreement, "model": measure_model_agreement}

if __name__ == "__main__":
    run_cases(CASES, __doc__)
