"""The only module that looks labels up, under corrections, a taxonomy and a mask of hidden venues."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.common.names import normalize_category
from havana.common.venue_hashes import hash_to_uniform, hash_venue_ids
from havana.config.settings import Config
from havana.data.views import Views

if TYPE_CHECKING:
    from havana.common.taxonomy import Taxonomy
    from havana.data.corrections import Corrections

NO_LABEL = -1
TEST_FOLDS = 5


@dataclass(frozen=True)
class Labelling:
    """The transformations of the input's categories: first the corrections, then the taxonomy."""

    taxonomy: "Taxonomy | None" = None
    corrections: "Corrections | None" = None

    def read_fine_categories(self, views: Views) -> pa.ChunkedArray:
        """Return each venue's category after the corrections, in venue index order. Null means no label."""
        if not self.corrections:
            return views.read_venues("category")["category"]
        ids, categories = views.read_venues("venue_id", "category").columns
        correction_indices = pc.index_in(ids, pa.array(list(self.corrections)))
        corrected = pa.array([name or None for name in self.corrections.values()], pa.string())
        return pc.if_else(correction_indices.is_valid(), corrected.take(correction_indices), categories)

    def read_categories(self, views: Views) -> pa.ChunkedArray:
        """Return `read_fine_categories` mapped by the taxonomy. A category that the taxonomy lacks becomes null."""
        fine_categories = self.read_fine_categories(views)
        if not self.taxonomy:
            return fine_categories
        return _map_categories(fine_categories, {key: name for key, name in self.taxonomy.items() if name}, pa.string())


def resolve_labelling(views: Views, config: Config, base: Labelling | None = None) -> Labelling:
    """Return `base` with the config's taxonomy and corrections applied. It defaults to the taxonomy of the views."""
    # These load the readers of every table format, which the models and the training loop do not need.
    from havana.common.taxonomy import read_taxonomy, warn_unknown_categories
    from havana.data.corrections import read_corrections

    base = base or Labelling(views.manifest.get("taxonomy"))
    taxonomy = base.taxonomy
    if config.taxonomy:
        taxonomy = read_taxonomy(config.taxonomy)
        warn_unknown_categories(taxonomy, views.count_categories())
    corrections = base.corrections
    for source in config.labels:
        corrections = read_corrections(source, views, taxonomy, corrections or {}, config.classes)
    return Labelling(taxonomy, corrections)


@dataclass(frozen=True)
class ClassTargets:
    """The arrays have shape (venues,), in venue index order."""

    classes: list[str]
    targets: np.ndarray  # an index into `classes`, or NO_LABEL
    given: np.ndarray  # whether the venue has a label, including one outside `classes`

    @property
    def known(self) -> np.ndarray:
        """Whether the venue has a label in `classes`."""
        return self.targets != NO_LABEL

    @staticmethod
    def from_categories(categories: pa.ChunkedArray, classes: list[str]) -> "ClassTargets":
        """Look up each venue's category, which is null without a label."""
        class_indices = {normalize_category(name): index for index, name in enumerate(classes)}
        targets = _map_categories(categories, class_indices, pa.int32()).fill_null(NO_LABEL).to_numpy()
        return ClassTargets(classes, targets, categories.is_valid().to_numpy())


@dataclass(frozen=True)
class Labels(ClassTargets):
    """Adds what training needs."""

    keys: np.ndarray  # the hash of the venue's id, which is stable across builds
    fine_categories: pa.ChunkedArray | None = None  # the labels before the taxonomy, if there is one
    is_added: np.ndarray | None = None  # whether the corrections label a venue that the input does not

    def mask_targets(self, venue_mask: np.ndarray) -> np.ndarray:
        """Return `targets` with NO_LABEL outside `venue_mask`, and one more NO_LABEL for the padding index, -1."""
        return np.append(np.where(venue_mask, self.targets, NO_LABEL), np.int32(NO_LABEL))

    def hash_to_uniform(self, salt: str) -> np.ndarray:
        """Return one number in [0, 1) per venue, determined by its id and `salt`."""
        return hash_to_uniform(self.keys, salt)

    def shuffle_venues(self, venue_mask: np.ndarray, salt: str) -> np.ndarray:
        """Return the indices in `venue_mask`, in a random order that their ids and `salt` determine."""
        venues = np.flatnonzero(venue_mask)
        return venues[self.hash_to_uniform(salt)[venues].argsort()]

    def sample_venues(self, venue_mask: np.ndarray, size: int, salt: str) -> np.ndarray:
        """Return the mask of about `size` random venues of `venue_mask`, or of all if there are no more."""
        return venue_mask & (self.hash_to_uniform(salt) * venue_mask.sum() < size)


def read_labels(
    views: Views, classes: list[str] | None = None, labelling: Labelling | None = None, hidden: np.ndarray | None = None
) -> Labels:
    """Return the labels of the views.

    Args:
        views: The views to read.
        classes: A model's classes. The default is the sorted categories of the venues that are not hidden.
        labelling: The corrections and the taxonomy to apply.
        hidden: Boolean mask with shape (venues,). These venues are returned exactly as if they had no label.
    """
    labelling = labelling or Labelling()
    categories = labelling.read_categories(views)
    if hidden is not None:
        categories = pc.if_else(pa.array(hidden), None, categories)
    given = categories.is_valid()
    fine_categories = pc.if_else(given, labelling.read_fine_categories(views), None) if labelling.taxonomy else None
    if classes is None:
        classes = sorted(categories.drop_null().unique().to_pylist())
    targets = ClassTargets.from_categories(categories, classes).targets
    is_added = None
    if labelling.corrections:
        is_added = pc.and_(given, Labelling(labelling.taxonomy).read_categories(views).is_null()).to_numpy()
    return Labels(classes, targets, given.to_numpy(), compute_venue_hashes(views), fine_categories, is_added)


def compute_venue_hashes(views: Views) -> np.ndarray:
    """Return the int64 hash of each venue's id, in venue index order."""
    keys = np.empty(views.venue_count, np.int64)
    for batch in views.scan_table("venues", ["venue_index", "venue_id"]):
        keys[batch["venue_index"].to_numpy()] = hash_venue_ids(batch["venue_id"])
    return keys


def compute_venue_folds(views: Views) -> np.ndarray:
    """Return each venue's test fold under the `venue` protocol. Splits within training use `hash_to_uniform`."""
    return compute_folds(views.read_venues("venue_id")["venue_id"].to_pylist())


def compute_folds(keys: list[str]) -> np.ndarray:
    """Return the test fold of each of `keys`."""
    return np.array([zlib.crc32(key.encode()) for key in keys]) % TEST_FOLDS


def _map_categories(
    categories: pa.ChunkedArray, mapping: Mapping[str, object], value_type: pa.DataType
) -> pa.ChunkedArray:
    """Look each category up in `mapping`, whose keys are normalised names. A missing one gives null."""
    names = categories.drop_null().unique()
    values = pa.array([mapping.get(normalize_category(name)) for name in names.to_pylist()], value_type)
    return pa.chunked_array([values]).take(pc.index_in(categories, names))
