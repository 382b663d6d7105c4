"""`havana explain`: the evidence behind one venue's prediction."""

from havana.inference.stored_predictions import open_predictions, read_predictions_manifest
from havana.report.attributions import Attributions
from havana.report.explain import format_explanation
from havana.storage.paths import StoragePath


def explain_venue(output_directory: StoragePath, venue_id: str) -> str:
    """Return the explanation of the prediction for `venue_id` in `output_directory`."""
    manifest, attributions = read_predictions_manifest(output_directory), Attributions.read_file(output_directory)
    predictions = open_predictions(output_directory, manifest, attributions.classes)
    return format_explanation(predictions, attributions, venue_id)
