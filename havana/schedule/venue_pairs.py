"""Joins the venues of the published run and of a new run by `venue_id`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.common.array_ops import compute_unit_vectors
from havana.common.names import normalize_category
from havana.data.labels import NO_LABEL

NO_MATCH = -1
NO_NAME = -1


@dataclass(frozen=True)
class RunVenues:
    """Arrays with one row per venue of a run. Classes are indices into `VenuePairs.classes`, or NO_LABEL."""

    labels: np.ndarray
    predictions: np.ndarray  # for a labelled venue, by an ensemble member that was not trained on its label
    checkin_counts: np.ndarray
    points: np.ndarray  # unit vectors, with shape (venues, 3)
    names: np.ndarray  # an index among the distinct names of both runs, or NO_NAME

    @property
    def is_scored(self) -> np.ndarray:
        """Whether each venue has both a label and a prediction."""
        return (self.labels != NO_LABEL) & (self.predictions != NO_LABEL)

    def take(self, indices: np.ndarray) -> Self:
        """Return the venues selected by `indices`, which may also be a boolean mask."""
        return type(self)(*(array[indices] for array in vars(self).values()))


@dataclass(frozen=True)
class VenuePairs:
    """The venues of two runs, with one list of classes for both."""

    classes: list[str]
    published: RunVenues
    new: RunVenues
    published_indices: np.ndarray  # for each venue of `new`, its row in `published`, or NO_MATCH

    @classmethod
    def join(cls, published: pa.Table, new: pa.Table) -> Self:
        """Match the rows of two tables of predictions."""
        class_columns = [table[name] for table in (published, new) for name in ("category", "predicted_category")]
        names = [name for column in class_columns for name in column.drop_null().unique().to_pylist()]
        classes = list({normalize_category(name): name for name in sorted(names)}.values())

        def encode_venues(table: pa.Table, name_indices: np.ndarray) -> RunVenues:
            return RunVenues(
                encode_classes(table["category"], classes),
                encode_classes(table["predicted_category"], classes),
                table["checkins"].to_numpy(),
                compute_unit_vectors(table["latitude"].to_numpy(), table["longitude"].to_numpy()),
                name_indices,
            )

        indices = pc.index_in(new["venue_id"], published["venue_id"].combine_chunks()).fill_null(NO_MATCH)
        published_names, new_names = _encode_names(published, new)
        return cls(
            classes, encode_venues(published, published_names), encode_venues(new, new_names), indices.to_numpy()
        )

    def select_shared(self) -> tuple[RunVenues, RunVenues]:
        """Return the venues that both runs hold, as published and as new, with aligned rows."""
        return self.published.take(self.published_indices[self.is_shared]), self.new.take(self.is_shared)

    @property
    def is_shared(self) -> np.ndarray:
        """Whether each venue of `new` is also in `published`."""
        return self.published_indices != NO_MATCH

    @property
    def published_labels(self) -> np.ndarray:
        """The label that each venue of `new` has in `published`, or NO_LABEL."""
        return np.append(self.published.labels, NO_LABEL)[self.published_indices]

    @property
    def was_labelled(self) -> np.ndarray:
        """Whether each venue of `new` has a label in `published`."""
        return self.published_labels != NO_LABEL


def encode_classes(names: pa.Array | pa.ChunkedArray, classes: list[str]) -> np.ndarray:
    """Return the index in `classes` of each of `names`: NO_LABEL for null, and `len(classes)` for any other name."""
    class_indices = {normalize_category(name): index for index, name in enumerate(classes)}
    distinct = names.drop_null().unique()
    codes = [class_indices.get(normalize_category(name), len(classes)) for name in distinct.to_pylist()]
    return np.array([*codes, NO_LABEL])[pc.index_in(names, distinct).fill_null(len(codes)).to_numpy()]


def _encode_names(published: pa.Table, new: pa.Table) -> list[np.ndarray]:
    """Return `RunVenues.names` for the two tables. Letter case, spaces and punctuation are ignored."""
    columns = [
        table["name"].cast(pa.large_string()).combine_chunks()
        if "name" in table.column_names
        else pa.nulls(len(table), pa.large_string())
        for table in (published, new)
    ]
    keys = pc.replace_substring_regex(pc.utf8_lower(pa.concat_arrays(columns)), r"[^\pL\pN]+", "")
    return np.split(keys.dictionary_encode().indices.fill_null(NO_NAME).to_numpy(), [len(published)])
