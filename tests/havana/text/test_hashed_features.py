import zlib

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from havana.text.hashed_features import CHARACTER_NORM, HASH_BUCKETS, Vocabulary
from havana.text.lexicon import PLACE_TYPE_BUCKETS, match_place_types
from havana.text.words import normalize_words


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Joe's  CAFÉ & Bar-B-Q", ["joes", "cafe", "bar", "b", "q"]),
        ("Straße ２４", ["strasse", "24"]),  # noqa: RUF001
        ("ラーメン一蘭", ["ラーメン", "一", "蘭"]),
        ("किताब घर", ["किताब", "घर"]),
        ("☕ !!!", []),
    ],
)
def test_words_are_normalized_in_any_script(name, expected):
    assert normalize_words(name) == expected


@pytest.mark.parametrize(
    ("name", "place_type"),
    [
        ("Starbucks Dago", "amenity/cafe"),
        ("Warung Kopi Purnama", "amenity/cafe"),
        ("Аптека 24", "amenity/pharmacy"),
        ("さくら郵便局", "amenity/post_office"),
    ],
)
def test_lexicon_finds_brands_and_place_types_in_many_languages(name, place_type):
    weights = match_place_types([normalize_words(name), ["xqzzy"], []])
    assert weights[0, zlib.crc32(place_type.encode()) % PLACE_TYPE_BUCKETS] > 0.5
    assert not weights[1:].nnz


def test_character_features_equal_tfidf_of_scikit_learn_counts():
    names = ["banana cafe", "banana barn", "cafe mocha", "zebra barn", "quixotic"]
    counts = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit_transform(names).toarray()
    venue_counts = (counts > 0).sum(axis=0)
    expected = np.sqrt(counts) * (1 + np.log(len(names) / venue_counts))
    expected = (CHARACTER_NORM * expected / np.linalg.norm(expected, axis=1, keepdims=True))[:, venue_counts > 1]
    vocabulary = Vocabulary.fit(names)
    actual = vocabulary.transform(names).toarray()[:, vocabulary.columns < HASH_BUCKETS]
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-6)


def test_name_of_one_venue_leaves_no_trace_in_vocabulary():
    names = ["corner cafe", "corner shop"]
    assert np.array_equal(Vocabulary.fit([*names, "Wxyzzy Qmmb"]).columns, Vocabulary.fit(names).columns)
