"""Names and kept columns in the predictions and the review lists, and edited copies of these as --labels."""

import pandas as pd
import pytest

from havana.commands.predict import predict
from havana.config.settings import Config
from havana.data.corrections import read_corrections
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.inference.kept_columns import read_kept_columns
from havana.inference.predictions import read_venue_columns
from tests.havana.view_copies import add_unvisited_venues, copy_named_views

CSV_FILES = ["predictions.csv", "suspect_labels.csv", "label_next.csv"]
NAMES = ['=HYPERLINK("x")', 'Joe\'s "Café", Bar; Grill', "مقهى", "back\\", "7-11", None]
OUTPUT_NAMES = {"address": "address", "id": "id", "fine_category": "fine_category"} | {
    name: f"input_{name}" for name in ("label", "Confidence", "new_category", "p_Food", "geometry")
}


@pytest.fixture(scope="module")
def named_output(stored_output, tmp_path_factory):
    directory = tmp_path_factory.mktemp("named")
    views = copy_named_views(
        stored_output / "views",
        directory / "views",
        name=lambda venues: [NAMES[index % len(NAMES)] for index in venues.venue_index],
        **dict.fromkeys(OUTPUT_NAMES, lambda venues: ["Travel"] * len(venues))
        | {"address": lambda venues: "@" + venues.venue_id + "\nsecond line"},
    )
    predict(add_unvisited_venues(views, 40), stored_output / "model", directory, Config())
    return directory


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("file_name", CSV_FILES)
def test_name_is_second_and_kept_columns_precede_checksum(named_output, stored_output, file_name):
    actual = read_csv(named_output / file_name)
    first, *others, last = read_csv(stored_output / file_name).columns
    assert list(actual.columns) == [first, "name", *others, *OUTPUT_NAMES.values(), last]
    assert "0" in set(actual.checkins)

    venues = pd.read_parquet(named_output / "views/venues").set_index("venue_id").loc[actual.venue_id]
    assert actual.name.tolist() == venues.name.fillna("").replace(NAMES[0], f"'{NAMES[0]}").tolist()
    assert actual.address.tolist() == ("'" + venues.address.str.replace("\n", " ")).tolist()


def test_parquet_has_exact_names_and_kept_columns(named_output):
    columns = ["venue_id", "name", "address"]
    expected = Views.open(named_output / "views").read_venues(*columns).to_pandas()
    pd.testing.assert_frame_equal(pd.read_parquet(named_output / "predictions.parquet", columns=columns), expected)


def test_fine_category_of_taxonomy_keeps_its_name(named_output):
    views = Views.open(named_output / "views")
    venues = read_venue_columns(views, Labelling({"food": "Dining"}), None)
    assert "Food" in venues["fine_category"].to_pylist()
    assert set(read_kept_columns(views, True, False)["input_fine_category"].to_pylist()) == {"Travel"}


def test_masking_at_prediction_omits_kept_locations(named_output):
    views = Views.open(named_output / "views")
    views = Views(views.directory, views.manifest | {"kept_location_columns": ["geometry"]})
    exact, masked = (read_kept_columns(views, False, is_masked) for is_masked in (False, True))
    assert exact.keys() - masked.keys() == {"input_geometry"}


@pytest.mark.parametrize("file_name", CSV_FILES)
@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.map(lambda field: field.lstrip("'")).to_csv(path, sep=";", encoding="utf-8-sig"),
        lambda frame, path: frame.assign(name="#NAME?", fine_category="11-Jul").to_csv(path, index=False),
        lambda frame, path: frame.iloc[:, ::-1].to_csv(path, index=False),
        lambda frame, path: frame.assign(new_category=frame.category).drop(columns="category").to_csv(path),
    ],
    ids=["plain", "spreadsheet", "converted", "reordered", "new_category"],
)
def test_edited_copy_gives_only_the_edit(named_output, noisy_labels, tmp_path, file_name, save):
    frame = read_csv(named_output / file_name)
    frame.loc[0, "category"] = "Museum"
    save(frame, tmp_path / "fixes.csv")
    corrections = read_corrections(str(tmp_path / "fixes.csv"), Views.open(named_output / "views"), None, {})
    assert dict(corrections.items() - noisy_labels.items()) == {frame.venue_id[0]: "Museum"}


def test_kept_column_names_remain_aliases_in_a_plain_table(named_output, tmp_path):
    (path := tmp_path / "fixes.csv").write_text("id,label\nunvisited-1,Travel\n")
    assert read_corrections(str(path), Views.open(named_output / "views"), None, {}) == {"unvisited-1": "Travel"}
