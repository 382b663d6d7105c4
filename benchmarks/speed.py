"""Measures the wall time and peak memory of whole commands, one at a time. Requires Linux and the `dev` extra."""

import json
import os
import re
import shutil
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from accuracy import BUILD_VIEWS_SCRIPT, DATASETS, FOLDS, print_scores, read_test_predictions, read_text_table
from shapes import SHAPES, write_shape
from tiling import write_named_checkins, write_tiled_checkins

ROOT = Path(__file__).parents[1]
SHAPE_SCALE = 0.25  # 1.5 million check-ins
POLL_INTERVAL_S = 0.25
STAGE_LOG_LINE = re.compile(
    r"^(check-ins|positions|stays|venues|staypoints|geography|names|tables) .*\(([\d.]+) s\)$", re.MULTILINE
)


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float  # the peak over time of the sum over all processes, without mapped files
    spark_seconds: float = 0  # until the JVM ended


@dataclass(frozen=True)
class Benchmark:
    data_directory: Path
    work_directory: Path
    baseline: Path | None  # another checkout, with its own .venv
    repeats: int

    def measure_command(self, name: str, *command: object) -> Measurement:
        """Run `command`, and print and store its measurement under `name`."""
        log_path, start_time, peak_bytes = self.work_directory / f"{name}.log", time.perf_counter(), 0
        spark_s = 0.0
        with log_path.open("w") as log, psutil.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
            while True:
                with suppress(psutil.TimeoutExpired):
                    exit_code = process.wait(POLL_INTERVAL_S)
                    break
                with suppress(psutil.NoSuchProcess):
                    processes = [process, *process.children(recursive=True)]
                    usages = [each.memory_info() for each in processes]
                    if any(each.name() == "java" for each in processes):
                        spark_s = time.perf_counter() - start_time
                    peak_bytes = max(peak_bytes, sum(usage.rss - usage.shared for usage in usages))
        if exit_code:
            sys.exit(f"{name} failed with exit code {exit_code}:\n{log_path.read_text()}")
        result = Measurement(time.perf_counter() - start_time, peak_bytes / 1e9, spark_s)
        stages = "".join(f", {stage} {seconds} s" for stage, seconds in STAGE_LOG_LINE.findall(log_path.read_text()))
        print(f"{name}: {result.seconds:.2f} s, {result.gigabytes:.2f} GB{stages}", flush=True)
        (self.work_directory / f"{name}.json").write_text(json.dumps(result))
        return result

    def prepare_tiled_input(self, scale: float) -> Path:
        """Return the tiled check-ins, which are written on first use."""
        if not (path := self.work_directory / f"scale-{scale}.csv").exists():
            write_tiled_checkins(self.data_directory / "foursquare_nyc.csv.gz", path.with_suffix(".partial"), scale)
            path.with_suffix(".partial").replace(path)
        return path

    def measure_build(
        self,
        name: object,
        input_path: Path,
    ) -> Measurement:
        """Build `views-<name>` with this checkout."""
        flags = ["--input", input_path, "--output", self.work_directory / f"views-{name}", "--overwrite"]
        return self.measure_command(f"build-{name}", "spark-submit", BUILD_VIEWS_SCRIPT, *flags)

    def compare_with_baseline(self, name: str, input_path: Path, is_build: bool = False) -> None:
        """Annotate or build with both checkouts in turn, so that a drift in the machine's speed affects both."""
        if not self.baseline:
            sys.exit(f"{name} requires --baseline.")
        output, runs = self.work_directory / name, {self.baseline: [], ROOT: []}
        for checkout in [*runs] * self.repeats:
            shutil.rmtree(output, ignore_errors=True)
            programs, script = checkout / ".venv" / "bin", checkout / "spark_jobs" / "build_views.py"
            command = [programs / "spark-submit", script, "--input"] if is_build else [programs / "havana", "annotate"]
            label = f"{name}-baseline" if checkout == self.baseline else name
            runs[checkout].append(self.measure_command(label, *command, input_path, "--output", output))
        for field in Measurement._fields:
            baseline, current = (median(getattr(run, field) for run in each) for each in runs.values())
            print(f"  {field}: {current:.1f} against {baseline:.1f}, {current / baseline:.2f}x", flush=True)

    def ensure_build(self, scale: float) -> Measurement:
        """Return the measurement of an earlier build at `scale`, or build now."""
        if (path := self.work_directory / f"build-{scale}.json").exists():
            return Measurement(*json.loads(path.read_text()))
        return self.measure_build(scale, self.prepare_tiled_input(scale))


def measure_small_inputs(benchmark: Benchmark) -> None:
    sample_directory = benchmark.work_directory / "sample"
    benchmark.measure_command("help", "havana", "--help")
    benchmark.measure_command("sample", "havana", "sample", sample_directory)
    inputs = {"demo": sample_directory} | {name: benchmark.data_directory / f"{name}.csv.gz" for name in DATASETS}
    for name, path in inputs.items():
        flags = ["--output", benchmark.work_directory / name, "--overwrite"]
        benchmark.measure_command(f"annotate-{name}", "havana", "annotate", path, *flags)


def compare_with_duckdb(benchmark: Benchmark) -> None:
    for scale in (0.1, 1):
        path, script = benchmark.prepare_tiled_input(scale), ROOT / "benchmarks" / "duckdb_baseline.py"
        duckdb = benchmark.measure_command(f"duckdb-{scale}", sys.executable, script, path)
        print(f"  {benchmark.measure_build(scale, path).seconds / duckdb.seconds:.1f}x DuckDB's time")


def compare_small_job(benchmark: Benchmark) -> None:
    benchmark.compare_with_baseline("gowalla_ca", benchmark.data_directory / "gowalla_ca.csv.gz")


def compare_large_job(benchmark: Benchmark) -> None:
    """`spark_seconds` is the time of the views. The last output serves to time `havana explain`."""
    benchmark.compare_with_baseline("scale-1", benchmark.prepare_tiled_input(1))
    output = benchmark.work_directory / "scale-1"
    for venue_id in read_text_table(output / "predictions.csv").venue_id.sample(benchmark.repeats, random_state=0):
        benchmark.measure_command("explain", "havana", "explain", venue_id, "--output", output)


def compare_tenfold_build(benchmark: Benchmark) -> None:
    replace(benchmark, repeats=1).compare_with_baseline("views-10", benchmark.prepare_tiled_input(10), is_build=True)


def measure_skewed_inputs(benchmark: Benchmark) -> None:
    uniform_path, path = benchmark.prepare_tiled_input(SHAPE_SCALE), benchmark.work_directory / "shape.csv"
    uniform = benchmark.measure_build(SHAPE_SCALE, uniform_path)
    for name in SHAPES:
        write_shape(name, uniform_path, path)
        print(f"  {benchmark.measure_build(name, path).seconds / uniform.seconds:.2f}x the tiled input's time")


def measure_whole_job(benchmark: Benchmark) -> None:
    """Annotate at scale 1, and predict gowalla_ca without its labels with the resulting model."""
    output, predictions = benchmark.work_directory / "whole", benchmark.work_directory / "predicted"
    flags = ["--output", output, "--overwrite"]
    benchmark.measure_command("annotate-1", "havana", "annotate", benchmark.prepare_tiled_input(1), *flags)
    checkins = read_text_table(benchmark.data_directory / "gowalla_ca.csv.gz")
    checkins.drop(columns="category").to_csv(benchmark.work_directory / "unlabelled.csv", index=False)
    benchmark.measure_build("unlabelled", benchmark.work_directory / "unlabelled.csv")
    flags = ["--views", benchmark.work_directory / "views-unlabelled", "--checkpoint", output / "model"]
    benchmark.measure_command("predict-unlabelled", "havana", "predict", *flags, "--output", predictions)
    print_scores("  gowalla_ca without labels", [read_test_predictions(predictions, checkins, FOLDS)])


def compare_named_inputs(benchmark: Benchmark, unnamed_path: Path, named_path: Path) -> None:
    """Annotate without names, and with them under both encoder settings. The encoder must be downloaded already."""
    runs = {"unnamed": [unnamed_path], "none": [named_path, "--text-encoder", "none"], "default": [named_path]}
    seconds = {}
    for name, arguments in runs.items():
        output = benchmark.work_directory / f"{named_path.name.split('.')[0]}-{name}"
        shutil.rmtree(output, ignore_errors=True)  # with its cached embeddings
        seconds[name] = benchmark.measure_command(output.name, "havana", "annotate", *arguments, "--output", output)[0]
        print(f"  {seconds[name] / seconds['unnamed']:.2f}x the time without names")


def measure_names(benchmark: Benchmark) -> None:
    named_path, unnamed_path = benchmark.data_directory / "bandung.csv.gz", benchmark.work_directory / "unnamed.csv.gz"
    read_text_table(named_path).drop(columns="name").to_csv(unnamed_path, index=False)
    compare_named_inputs(benchmark, unnamed_path, named_path)


def measure_distinct_names(benchmark: Benchmark) -> None:
    unnamed_path, named_path = benchmark.prepare_tiled_input(1), benchmark.work_directory / "distinct-names.csv"
    if not named_path.exists():
        names = read_text_table(benchmark.data_directory / "gowalla_nyc.csv.gz")["name"]
        write_named_checkins(unnamed_path, names[names != ""].tolist(), named_path)
    compare_named_inputs(benchmark, unnamed_path, named_path)


def measure_training_memory(benchmark: Benchmark) -> None:
    config_path, output = benchmark.work_directory / "short.yaml", benchmark.work_directory / "model"
    config_path.write_text("havana: {max_steps: 500}\nhavana_plus: {max_steps: 200}")  # memory is constant by then
    for model in ("havana", "havana-plus"):
        peaks = []
        for scale in (1, 10):
            benchmark.ensure_build(scale)
            shutil.rmtree(output, ignore_errors=True)
            command = ["torchrun", ROOT / "havana" / "train.py", "--views", benchmark.work_directory / f"views-{scale}"]
            command += ["--output", output, "--model", model, "--config", config_path]
            peaks.append(benchmark.measure_command(f"train-{model}-{scale}", *command).gigabytes)
        print(f"  {peaks[1] / peaks[0]:.2f}x the memory of scale 1")


CASES = {
    "baseline_small": compare_small_job,
    "baseline_large": compare_large_job,
    "baseline_tenfold": compare_tenfold_build,
    "small": measure_small_inputs,
    "views": compare_with_duckdb,
    "shapes": measure_skewed_inputs,
    "whole": measure_whole_job,
    "names": measure_names,
    "distinct_names": measure_distinct_names,
    "memory": measure_training_memory,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="holds the data sets of accuracy.py and names.py")
    parser.add_argument("work_directory", type=Path, help="keeps inputs and views, which later cases reuse")
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--baseline", type=Path, help="an installed checkout, for the cases that start with baseline")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side in those cases (default: 3)")
    args = parser.parse_args()
    os.environ["SCARF_NO_ANALYTICS"] = "true"  # release 0.1.0 would send Sedona's telemetry
    args.work_directory.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(args.data_directory, args.work_directory, args.baseline, args.repeats)
    for case in args.cases:
        CASES[case](benchmark)


if __name__ == "__main__":
    main()
