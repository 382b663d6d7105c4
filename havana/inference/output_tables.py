"""Writes the tables of a run: the predictions and the two review lists."""

import numpy as np
import pyarrow.compute as pc

from havana.common import output_files
from havana.inference.csv_files import write_editable_csv
from havana.inference.kept_columns import append_columns, read_kept_columns
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import write_predictions
from havana.inference.review_lists import build_label_next_table, build_suspects_table
from havana.storage.paths import StoragePath


def write_output_tables(run: PredictionRun, label_next: np.ndarray, directory: StoragePath) -> None:
    """Write the predictions and the review lists of `run` to `directory`, each with the kept columns of its views."""
    corrected_ids = run.labelling.corrections or {}
    lists = {
        output_files.SUSPECTS: build_suspects_table(run),
        output_files.LABEL_NEXT: build_label_next_table(run, label_next),
    }
    kept_columns = read_kept_columns(run.views, bool(run.labelling.taxonomy), bool(run.mask_metres))
    write_predictions(append_columns(run.predictions, kept_columns), directory, corrected_ids, kept_columns)
    for file_name, table in lists.items():
        indices = pc.index_in(table["venue_id"], run.predictions["venue_id"].combine_chunks())
        table = append_columns(table, {name: column.take(indices) for name, column in kept_columns.items()})
        write_editable_csv(table, directory / file_name, corrected_ids, kept_columns)
