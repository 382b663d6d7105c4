"""Attributes a prediction to the words of the venue's name, by leaving out one word at a time.

The encoder's embedding stays that of the whole name, so this covers the n-grams and the lexicon, and runs no encoder.
"""

from itertools import chain

import numpy as np
import pyarrow as pa

from havana.common.array_ops import select_top_k
from havana.data.labels import NO_LABEL
from havana.inference.prediction_run import PredictionRun
from havana.report.attributions import encode_log_odds
from havana.report.categories import compute_log_odds, get_predicted_classes
from havana.text.features import FeatureMatrix
from havana.text.words import split_words
from havana.training.batch_loader import BatchLoader

MAX_WORD_COUNT = 5  # listed per name
MAX_BATCH_ELEMENTS = 100_000  # venues times classes


def list_word_influences(run: PredictionRun, loader: BatchLoader) -> tuple[pa.Array, pa.Array]:
    """Return the strongest words of each venue's name, and the encoded log-odds that each adds to the predicted class.

    A venue's lists are empty if it has no name or no prediction, or if the model uses no names.
    """
    venues, words, log_odds = [np.empty(0, int)], list[str](), [np.empty(0)]
    if loader.names and run.model.members[0].name_head:
        predictor, classes = run.model.create_predictor(run.views, run.labels, loader), get_predicted_classes(run)
        member_masks = np.array([predictor.find_eligible_venues(member) for member in predictor.members])
        named_venues = np.flatnonzero(loader.names.has_name & (classes != NO_LABEL))
        batch_size = MAX_BATCH_ELEMENTS // len(run.labels.classes)
        for batch in np.split(named_venues, range(batch_size, len(named_venues), batch_size)):
            names = list(map(split_words, loader.names.names.take(batch).to_pylist()))
            log_odds.append(_compute_word_influences(run, loader, batch, names, classes[batch], member_masks[:, batch]))
            venues.append(np.repeat(batch, list(map(len, names))))
            words += chain.from_iterable(names)
    word_venues, values = np.concatenate(venues), encode_log_odds(np.concatenate(log_odds))
    strongest, _ = select_top_k(word_venues, np.abs(values), MAX_WORD_COUNT)
    offsets = np.searchsorted(word_venues[strongest], np.arange(run.views.venue_count + 1))
    strongest_words = pa.array(words, pa.string()).take(strongest)
    return pa.ListArray.from_arrays(offsets, strongest_words), pa.ListArray.from_arrays(offsets, values[strongest])


def _compute_word_influences(
    run: PredictionRun,
    loader: BatchLoader,
    venues: np.ndarray,
    words: list[list[str]],
    classes: np.ndarray,
    member_masks: np.ndarray,
) -> np.ndarray:
    """Return one value per word in `words`, averaged over the members that `member_masks` selects for its venue."""
    assert loader.names
    name_rows = np.repeat(np.arange(len(venues)), list(map(len, words)))
    ablated_names = [" ".join(name[:index] + name[index + 1 :]) for name in words for index in range(len(name))]
    full_features = loader.names.compute_features(venues).take(name_rows)
    ablated_features = FeatureMatrix(loader.names.vocabulary.transform(ablated_names), full_features.dense)
    checkin_counts, totals = loader.checkin_counts[venues[name_rows]], np.zeros(len(name_rows))
    for member, mask in zip(run.model.members, member_masks[:, name_rows], strict=True):
        assert member.name_head
        with_word, without_word = (
            member.name_head.decompose_logits(features.take(mask), checkin_counts[mask])[0]
            for features in (full_features, ablated_features)
        )
        totals[mask] += compute_log_odds((with_word - without_word)[:, None], classes[name_rows[mask]])[:, 0]
    return totals / member_masks.sum(axis=0)[name_rows]
