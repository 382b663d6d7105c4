"""Measures stay detection, POI matching and the whole job on GPS traces that are simulated from real check-ins.

DATA_DIRECTORY holds the data sets of accuracy.py and names.py. See docs/gps.md.
"""

import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as csv
from accuracy import DATASETS, Workspace, is_in_folds, read_test_predictions, run_cases, run_command
from scipy.spatial import KDTree
from speed import Benchmark, Measurement

from havana.common.array_ops import compute_unit_vectors
from havana.common.sample_traces import simulate_traces
from havana.metrics.scores import compute_macro_f1

MEDIAN_DWELL_S, LOG_DWELL_DEVIATION = 1800, 0.6  # equal for all categories, so that a duration reveals no label
AXES = ["latitude", "longitude"]
ADDED_FRACTION = 0.02


def simulate_dataset(workspace: Workspace, dataset: str, **errors_m: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the POIs of `dataset` and its GPS points, each with the `venue_id` of its visit."""
    visits, rng = workspace.read_checkins(dataset).astype(dict.fromkeys(AXES, float)), np.random.default_rng(0)
    pois = visits.groupby("venue_id").agg(dict.fromkeys(AXES, "median") | {"category": lambda names: names.mode()[0]})
    visits = visits.drop(columns=AXES).join(pois[AXES], on="venue_id").assign(time=pd.to_datetime(visits["time"]))
    visits["dwell_s"] = rng.lognormal(np.log(MEDIAN_DWELL_S), LOG_DWELL_DEVIATION, len(visits))
    points = simulate_traces(visits, rng, **errors_m)
    return pois.reset_index(), points.join(visits["venue_id"], on="visit")


def write_points(points: pd.DataFrame, path: Path) -> Path:
    table = pa.Table.from_pandas(points[["user_id", "time", *AXES]], preserve_index=False)
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def run_staypoints(workspace: Workspace, points: pd.DataFrame, pois: pd.DataFrame | None = None) -> pd.DataFrame:
    output, poi_path = workspace.work_directory / "stays.parquet", workspace.work_directory / "pois.csv"
    if pois is not None:
        pois.to_csv(poi_path, index=False)
    input_path = write_points(points, workspace.work_directory / "points.csv")
    run_command("havana", "staypoints", input_path, "--output", output, *["--venues", poi_path] * (pois is not None))
    return pd.read_parquet(output)


def find_true_visits(stays: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """Return the longest stay of each visit, with its `true_venue_id`. A stay belongs to the visit at its middle."""
    starts = points[["time", "user_id"]].astype({"time": stays["started_at"].dtype})
    # The output has pseudonyms. Each belongs to the user whose points coincide with the starts of its stays.
    user_ids = stays.merge(starts, left_on="started_at", right_on="time").groupby("user")["user_id"]
    stays = stays.assign(duration=stays["finished_at"] - stays["started_at"])
    stays = stays.assign(time=stays["started_at"] + stays["duration"] / 2)
    stays = stays.join(user_ids.agg(lambda ids: ids.mode()[0]), on="user").sort_values("time")
    truth = starts.assign(visit=points["visit"], true_venue_id=points["venue_id"]).sort_values("time")
    return pd.merge_asof(stays, truth, on="time", by="user_id").sort_values("duration").groupby("visit").last()


def measure_matching(workspace: Workspace) -> None:
    """The last two data sets took no part in choosing the constants."""
    cases = [(dataset, {}) for dataset in (*DATASETS, "gowalla_nyc", "bandung")]
    for dataset, errors_m in [*cases, ("gowalla_nyc", {"noise_m": 14, "bias_m": 14})]:
        pois, points = simulate_dataset(workspace, dataset, **errors_m)
        visits = find_true_visits(run_staypoints(workspace, points, pois), points)
        tree = KDTree(compute_unit_vectors(*pois[AXES].to_numpy().T))
        nearest_ids = pois["venue_id"].to_numpy()[tree.query(compute_unit_vectors(*visits[AXES].to_numpy().T))[1]]
        accuracy, baseline = ((ids == visits["true_venue_id"]).mean() for ids in (visits["venue_id"], nearest_ids))
        print(f"{dataset} {errors_m}: {accuracy:.2%} of {len(visits):,} visits, against {baseline:.2%}", flush=True)


def measure_id_stability(workspace: Workspace) -> None:
    _, points = simulate_dataset(workspace, "gowalla_ca")
    visit_times = points.groupby("visit")["time"].min()
    all_ids = run_staypoints(workspace, points)["venue_id"]
    added_visits = {
        "later": visit_times.nlargest(int(ADDED_FRACTION * len(visit_times))),
        "random": visit_times.sample(frac=ADDED_FRACTION, random_state=0),
    }
    for name, added in added_visits.items():
        ids = run_staypoints(workspace, points[~points["visit"].isin(added.index)])["venue_id"].drop_duplicates()
        print(f"{ids.isin(all_ids).mean():.2%} of {len(ids):,} ids survive 2% {name} visits", flush=True)


def measure_whole_job(workspace: Workspace) -> None:
    """Compare macro F1 on fold 0. A venue that the GPS run does not predict counts as wrong."""
    for dataset in DATASETS:
        checkins, output = workspace.read_checkins(dataset), workspace.work_directory / f"{dataset}-gps"
        original = workspace.annotate_checkins(f"{dataset}-0", checkins, [0]).set_index("venue_id")
        pois, points = simulate_dataset(workspace, dataset)
        pois["category"] = pois["category"].mask(is_in_folds(pois, [0]), "")
        pois.to_csv(poi_path := output.with_suffix(".pois.csv"), index=False)
        input_path = write_points(points, output.with_suffix(".csv"))
        run_command("havana", "annotate", input_path, "--venues", poi_path, "--output", output)
        predicted = read_test_predictions(output, checkins, [0]).set_index("venue_id")["predicted_category"]
        gps_f1, original_f1 = (
            compute_macro_f1(original["target"], names.reindex(original.index).fillna(""))
            for names in (predicted, original["predicted_category"])
        )
        print(f"{dataset}: {gps_f1:.3f} against {original_f1:.3f}, {gps_f1 / original_f1:.2f}x", flush=True)


def prepare_tiled_points(workspace: Workspace, millions: int) -> Path:
    """Return a file of copies of the traces of foursquare_nyc, each a degree further west. It is written once."""
    if not (path := workspace.work_directory / f"points-{millions}m.csv").exists():
        _, points = simulate_dataset(workspace, "foursquare_nyc")
        copies = (
            points.assign(user_id=points["user_id"] + f"-{index}", longitude=(points["longitude"] - index).round(6))
            for index in range(millions * 10**6 // len(points) + 1)
        )
        write_points(pd.concat(copies)[: millions * 10**6], path)
    return path


def measure_memory(workspace: Workspace) -> None:
    small, large = (run_timed(workspace, "havana", millions) for millions in (2, 20))
    print(f"  {large.gigabytes / small.gigabytes:.2f}x the memory of 2 million points")


def measure_speed(workspace: Workspace) -> None:
    """Time both programs on 20 million points, and compare their stay points."""
    peer, own = (run_timed(workspace, program, 20) for program in ("trackintel", "havana"))
    print(f"  {peer.seconds / own.seconds:.1f}x as fast")
    expected = geopandas.read_parquet(workspace.work_directory / "trackintel-20m.parquet")
    expected = pd.DataFrame(expected.assign(latitude=expected.geometry.y, longitude=expected.geometry.x))
    actual = pd.read_parquet(workspace.work_directory / "havana-20m.parquet")
    pairs = actual.merge(expected, on=["started_at", "finished_at"])
    is_equal = np.logical_and(*((pairs[f"{axis}_x"] - pairs[f"{axis}_y"]).abs() < 1e-8 for axis in AXES))
    print(f"  {is_equal.sum():,} equal stay points, of {len(actual):,} and of trackintel's {len(expected):,}")


def run_timed(workspace: Workspace, program: str, millions: int) -> Measurement:
    name, input_path = f"{program}-{millions}m", prepare_tiled_points(workspace, millions)
    output = workspace.work_directory / f"{name}.parquet"
    commands = {
        "havana": ["havana", "staypoints", input_path, "--output", output],
        "trackintel": [sys.executable, Path(__file__).with_name("trackintel_staypoints.py"), input_path, output],
    }
    benchmark = Benchmark(workspace.data_directory, workspace.work_directory, baseline=None, repeats=1)
    return benchmark.measure_command(name, *commands[program])


CASES = {
    "matching": measure_matching,
    "ids": measure_id_stability,
    "whole": measure_whole_job,
    "memory": measure_memory,
    "speed": measure_speed,
}

if __name__ == "__main__":
    run_cases(CASES, __doc__)
