"""The stages of a build, in order."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from havana.common.inputs.date_partitions import list_period_inputs
from havana.common.inputs.kept_columns import check_kept_columns_allowed, find_location_columns
from havana.common.inputs.layout import Layout
from havana.common.inputs.listing import warn_skipped_files
from havana.common.inputs.plan import InputPlan
from havana.common.pseudonym_key import fingerprint_key, load_pseudonym_key
from havana.common.states import parse_states
from havana.common.taxonomy import read_taxonomy, warn_unknown_categories
from havana.common.venue_attributes import NAME, PRIVATE_PLACE, choose_output_names
from havana.config.settings import Config
from havana.schema import EMBEDDING_CACHE, FORMAT_VERSION, MANIFEST, TABLES
from havana.spark.build_cache import compute_build_fingerprint, is_build_current
from havana.spark.environment import check_libraries
from havana.spark.replacement_checks import check_nothing_lost, check_same_source, describe_source
from havana.storage.output import Manifest, OutputDirectory
from havana.storage.paths import StoragePath, remove_directory
from havana.storage.schedule_root import read_run_plan
from spark_jobs.geography.unvisited_venues import add_unvisited_venues
from spark_jobs.geography.venues import locate_venues, select_states
from spark_jobs.ingest.attributes import add_attributes
from spark_jobs.ingest.categories import normalize_category_spellings
from spark_jobs.ingest.checkins import Checkins
from spark_jobs.ingest.summary import add_excluded_names, describe_classes, describe_inputs
from spark_jobs.input_stages import find_venue_id_dtypes, open_job_session, plan_files, read_visits
from spark_jobs.runtime.errors import retry_after_executor_loss, translate_spark_errors
from spark_jobs.runtime.progress import create_stage_logger
from spark_jobs.runtime.session import start_session
from spark_jobs.staypoints.private_places import add_private_places
from spark_jobs.staypoints.stage import convert_to_checkins
from spark_jobs.views.build import write_views


@dataclass(frozen=True)
class BuildRequest:
    """What one build reads and writes.

    Attributes:
        source: The result of `describe_source`. Without `overwrite`, a build replaces only views of the same source.
        plan: The files, with their layouts.
        input_bytes: About the size of the check-ins as plain text.
        output_directory: Where the views go.
        overwrite: Whether to replace any views there.
        fingerprint: Of the input files and the settings. A DataFrame has none.
    """

    source: Manifest
    plan: InputPlan
    input_bytes: int
    output_directory: StoragePath
    overwrite: bool
    fingerprint: str | None = None


def build(
    inputs: list[str],
    directory: StoragePath,
    config: Config,
    states: str | None = None,
    overwrite: bool = False,
    name: str | None = None,
) -> None:
    """Build the views of the files `inputs` in `directory`, unless they are current.

    Args:
        inputs: Files, directories and globs.
        directory: Where the views go.
        config: All settings.
        states: The value of --states.
        overwrite: Whether to build whatever `directory` holds.
        name: Stands for `inputs` in all outputs, if they are a temporary file.
    """
    check_libraries()
    source, listing = describe_source(inputs, parse_states(states), name), list_period_inputs(inputs, config.input)
    fingerprint = compute_build_fingerprint(listing, states, config)
    if not overwrite and is_build_current(directory, fingerprint):
        warn_skipped_files(listing.skipped)
        return
    request = BuildRequest(source, *plan_files(listing, config, name), directory, overwrite, fingerprint)
    retry_after_executor_loss(lambda: run_stages(partial(start_session, config.spark), request, config))


@translate_spark_errors()
def run_stages(get_session: Callable[[bool], SparkSession], request: BuildRequest, config: Config) -> None:
    """Build and commit the views. `get_session` is called once the checks that need no Spark have passed."""
    log_stage, key = create_stage_logger(), load_pseudonym_key()
    taxonomy_source = config.taxonomy or request.plan.category_tree
    taxonomy = read_taxonomy(taxonomy_source) if taxonomy_source else None
    output = OutputDirectory(request.output_directory, MANIFEST)
    warn_skipped_files(request.plan.skipped)
    _check_kept_columns(request.plan, config)

    with output.stage() as staging_directory, ExitStack() as stack:
        previous = None if request.overwrite else output.read_manifest()
        if previous:
            check_same_source(previous, request.source, output.directory)
        spark = stack.enter_context(open_job_session(get_session, request.plan, request.input_bytes, output.directory))
        run_plan = read_run_plan(output.directory.parent)
        published_views = run_plan.previous_directory / "views" if run_plan and run_plan.previous_directory else None
        checkins, plan, stays = read_visits(spark, request.plan, config.input, log_stage, published_views)
        _check_kept_columns(plan, config)  # JSON may have further keys by now
        input_descriptions = describe_inputs(plan, checkins.time_forms)
        if stays:
            checkins = convert_to_checkins(checkins, stays, config.input)

        observations = normalize_category_spellings(checkins.venue_observations, taxonomy)
        venues = locate_venues(observations)
        are_axes_confirmed = config.input.columns.keys() >= {"latitude", "longitude"}
        selection = select_states(venues, request.source["states"], are_axes_confirmed)
        states = list(selection.state_counts)
        venues, unvisited_count, dropped_counts = add_unvisited_venues(venues, checkins.venue_table, states, taxonomy)
        if unvisited_count:
            selection = select_states(venues, states, are_axes_confirmed=True)
        state_counts = selection.state_counts
        venue_count, kept_count = (
            sum(counts[key] for counts in state_counts.values()) for key in ("venues", "checkins")
        )
        if previous:
            check_nothing_lost(previous, states, kept_count, output.directory)
        unvisited_note = f", {unvisited_count:,} of them without check-ins" if unvisited_count else ""
        log_stage("geography", f"{venue_count:,} venues in {', '.join(states)}{unvisited_note}")
        log_stage("classes", describe_classes(selection.category_counts, taxonomy, venue_count))
        if taxonomy:
            warn_unknown_categories(taxonomy, selection.category_counts)

        venues, excluded_names = add_attributes(venues, checkins, plan, config.input.keep_columns)
        input_descriptions = add_excluded_names(input_descriptions, plan, excluded_names)
        named_count = venues.where(F.isnotnull(NAME) & F.col("state").isin(states)).count()
        log_stage("names", f"{named_count:,} of {venue_count:,} venues")
        kept_columns = choose_output_names(config.input.keep_columns, bool(taxonomy))
        location_columns = find_location_columns(_list_layouts(plan), config.input.keep_columns)

        private_count = 0
        if stays or checkins.has_durations:
            venues = add_private_places(venues, checkins.frame)
            private_count = venues.where(F.isnotnull(PRIVATE_PLACE) & F.col("state").isin(states)).count()
            log_stage("private", f"{private_count:,} of {venue_count:,} venues are homes or workplaces")

        rejected = _read_rejected_rows(checkins, config.mask_coordinates)
        visits = checkins.frame if checkins.has_durations else checkins.frame.drop("dwell_s")
        row_counts = write_views(visits, venues, rejected, state_counts, kept_columns, key, config, staging_directory)
        log_stage("tables", ", ".join(f"{table} ({row_counts[table]:,})" for table in TABLES))

        output.commit(
            {
                "kind": "views",
                "format_version": FORMAT_VERSION,
                "source": request.source,
                "fingerprint": request.fingerprint,
                "mask_coordinates": config.mask_coordinates,
                "settings": config.views.model_dump(),
                "input": config.input.model_dump(),
                "understood": input_descriptions,
                "skipped_files": dict(sorted(plan.skipped.items())),
                "key_fingerprint": fingerprint_key(key),
                "states": state_counts,
                "unvisited_venues": unvisited_count,
                "dropped_unvisited_venues": dropped_counts,
                "named_venues": named_count,
                "private_venues": private_count if PRIVATE_PLACE in venues.columns else None,
                "has_durations": checkins.has_durations,
                "venue_id_dtypes": find_venue_id_dtypes(plan),
                "kept_columns": list(kept_columns.values()),
                "kept_location_columns": [kept_columns[column] for column in location_columns],
                "rows": {
                    "read": checkins.read,
                    "kept": kept_count,
                    "duplicates": checkins.duplicates,
                    **({"merged": checkins.merged} if checkins.merged else {}),
                    "other_states": checkins.count - kept_count,
                    "other_times": checkins.other_times,
                    "rejected": checkins.reasons.total(),
                },
                "rejected": dict(sorted(checkins.reasons.items())),
                "rejected_in_venue_tables": dict(sorted(checkins.venue_table_reasons.items())),
                "tables": row_counts,
                "taxonomy": taxonomy,
            }
        )
        if not named_count:  # the trainer would never revisit the embeddings of the previous build's names
            remove_directory(output.directory / EMBEDDING_CACHE)


def _check_kept_columns(plan: InputPlan, config: Config) -> None:
    check_kept_columns_allowed(_list_layouts(plan), config.input.keep_columns, bool(config.mask_coordinates))


def _list_layouts(plan: InputPlan) -> set[Layout]:
    return {*plan.checkins.values(), *plan.venues.values()}


def _read_rejected_rows(checkins: Checkins, mask_metres: float | None) -> DataFrame | None:
    """Return None if no row is rejected. A rejected value may be a coordinate, so a mask hides its digits."""
    if not (checkins.reasons or checkins.venue_table_reasons):
        return None
    rejected = checkins.read_rejected_rows()
    return rejected.withColumn("value", F.regexp_replace("value", r"\d", "#")) if mask_metres else rejected
