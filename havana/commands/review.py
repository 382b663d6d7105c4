"""`havana review`: a report with every venue, for the data's owner. report.html stays safe to pass on."""

import numpy as np

from havana.common.output_files import PRIVATE_REVIEW
from havana.config.basemap import BasemapConfig
from havana.config.settings import Config
from havana.errors import UserError, log
from havana.inference.edit_protection import remove_private_review
from havana.inference.prediction_run import PredictionRun
from havana.inference.review_lists import LABEL_NEXT_KEY
from havana.inference.stored_predictions import read_predictions_manifest
from havana.report.attributions import Attributions
from havana.report.page import render_report
from havana.storage.paths import StoragePath, write_atomically


def write_private_review(output_directory: StoragePath, config: Config) -> None:
    """Write PRIVATE_REVIEW to `output_directory`, from the predictions that it holds."""
    path, manifest = output_directory / PRIVATE_REVIEW, read_predictions_manifest(output_directory)
    if LABEL_NEXT_KEY not in manifest:
        raise UserError(f"the manifest in {output_directory} lacks `{LABEL_NEXT_KEY}`. Run `havana predict` again.")
    remove_private_review(output_directory)
    if path.exists():
        raise UserError(f"{path} is not a report of HAVANA, and this command would replace it. Rename or delete it.")
    run, attributions = PredictionRun.open(output_directory), Attributions.read_file(output_directory)
    basemap = config.basemap if "basemap" in config.model_fields_set else BasemapConfig(**manifest["basemap"])
    page = render_report(run, attributions, np.array(manifest[LABEL_NEXT_KEY], int), basemap, private=True)
    write_atomically(path, page.encode())
    log.info("Open %s. It shows venues that may be homes, so do not share it.", path)
