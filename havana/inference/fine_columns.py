"""The columns for the second level of a taxonomy. See docs/predictions.md."""

import pyarrow as pa
import pyarrow.compute as pc

from havana.data.labels import NO_LABEL, Labels
from havana.data.views import Views
from havana.training.batch_loader import BatchLoader
from havana.training.model import TrainedModel


def add_fine_level_columns(
    predictions: pa.Table, model: TrainedModel, views: Views, labels: Labels, loader: BatchLoader
) -> pa.Table:
    """Return `predictions` with `predicted_fine_category` and `fine_confidence` after `likely_categories`."""
    classes = pc.index_in(predictions["predicted_category"], pa.array(model.classes)).fill_null(NO_LABEL).to_numpy()
    categories, confidence = model.predict_fine_level(
        views, labels, loader, classes, predictions["confidence"].to_numpy()
    )
    index = predictions.column_names.index("likely_categories") + 1
    predictions = predictions.add_column(index, "predicted_fine_category", categories)
    return predictions.add_column(index + 1, "fine_confidence", pa.array(confidence, from_pandas=True))
