"""Each function gives what its command gives. tests/test_notebook.py compares those that start Spark."""

import json
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import havana
from tests.commands import run_command
from tests.havana.report.helpers import parse_venues
from tests.havana.view_copies import add_duration_features, copy_views

SMALL_ENSEMBLE = {"folds": 2, "members": 2, "max_steps": 5, "transfer": False}
OWN_MODEL = """
import numpy as np
from havana.config.models import ModelConfig
from havana.models.base import ClosedFormModel

class ConstantConfig(ModelConfig):
    class_index: int = 0

class Constant(ClosedFormModel):
    config_type = ConstantConfig

    def predict_probabilities(self, features, venues, labels):
        return np.eye(self.class_count)[np.full(len(venues), self.config.class_index)]
"""


@pytest.fixture(scope="module")
def views(sample_views, tmp_path_factory):
    """With integer ids, one home, and a class name that is no valid formula."""
    return copy_views(
        sample_views,
        tmp_path_factory.mktemp("api") / "views",
        {"venue_id_dtypes": ["int64"], "private_venues": 1},
        venue_id=lambda venues: venues.venue_index.astype(str),
        category=lambda venues: venues.category.replace("Food", "$Food^$"),
        private_place=lambda venues: np.where(venues.venue_index == 0, "home", None),
    )


@pytest.fixture(scope="module")
def tables():
    taxonomy = pd.DataFrame({"name": ["$Food^$", "Nightlife", "Travel"], "category": ["$Food^$", "$Food^$", "Trip"]})
    return {"taxonomy": taxonomy, "labels": pd.Series({3.0: "Travel"}, name="category").rename_axis("venue_id")}


@pytest.fixture(scope="module")
def model(views, tables):
    return havana.train_model(views, views.parent / "model", havana_plus=SMALL_ENSEMBLE, **tables)


@pytest.fixture(scope="module")
def venues(views, model):
    return havana.predict_categories(views, model, views.parent / "out")


@pytest.mark.long
def test_train_predict_and_explain_equal_their_commands(views, tables, model, venues, tmp_path):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"havana_plus": SMALL_ENSEMBLE}))
    tables["taxonomy"].to_csv(tmp_path / "taxonomy.csv", index=False)
    (tmp_path / "labels.csv").write_text("venue_id,category\n3,Travel\n")
    flags = "--taxonomy taxonomy.csv --labels labels.csv --config c.yaml"
    run_command(f"python -m havana.train --views {views} --output model {flags}", tmp_path)
    run_command(f"havana predict --views {views} --checkpoint model --output out", tmp_path)

    assert havana.load_model(tmp_path / "model").metrics == model.metrics == venues.metrics
    expected = pd.read_parquet(tmp_path / "out/predictions.parquet").drop(columns="geometry").astype({"venue_id": int})
    pd.testing.assert_frame_equal(pd.DataFrame(venues), expected)
    assert venues.report == (tmp_path / "out/report.html").read_text()
    assert havana.explain_venue(venues.venue_id[3], venues) + "\n" == run_command("havana explain 3", tmp_path).stdout


def test_frames_of_labels_and_taxonomy_apply(model, venues):
    assert model.classes == ["$Food^$", "Trip"]
    assert venues.set_index("venue_id").category[3] == "Trip"


def test_error_names_the_frame_and_no_temporary_path(views, tmp_path):
    with pytest.raises(havana.UserError, match=r"^the DataFrame `labels` needs a header"):
        havana.train_model(views, tmp_path, labels=pd.DataFrame({"a": [1]}))


@pytest.mark.parametrize("name", ["map", "confusion_matrix", "calibration", "hourly_profiles"])
def test_figure_embeds_truetype_fonts(venues, tmp_path, name):
    figure = getattr(venues, f"plot_{name}")()
    figure.savefig(tmp_path / "figure.pdf")
    content = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_figures_show_the_predictions_and_no_hidden_venue(views, venues):
    users = pd.read_parquet(views / "venues").sort_values("venue_index").users.to_numpy()
    assert users[0] >= 3
    for private, is_shown in {False: (users >= 3) & (venues.venue_id != 0), True: users > 0}.items():
        points = np.vstack([dots.get_offsets() for dots in venues.plot_map(private=private).axes[0].collections])
        assert sorted(points[:, 0]) == sorted(venues.longitude[is_shown])
    counts = [int(text.get_text().replace(",", "")) for text in venues.plot_confusion_matrix().axes[0].texts]
    assert counts == pd.crosstab(venues.category, venues.predicted_category).to_numpy().ravel().tolist()


def test_report_shows_inline_and_lacks_the_home(venues):
    assert re.fullmatch(r'<iframe [^<>"]*("[^<>"]*"[^<>"]*)+></iframe>', venues.report._repr_html_())
    shown_ids = set(parse_venues(venues.report).venue_id)
    assert "0" not in shown_ids and "10" in shown_ids


def test_stored_model_never_imports_code(model, tmp_path, monkeypatch):
    shutil.copytree(model.directory, tmp_path / "model")
    manifest = json.loads((tmp_path / "model/model.json").read_text())
    (tmp_path / "model/model.json").write_text(json.dumps(manifest | {"model": "planted_module:Constant"}))
    (tmp_path / "planted_module.py").write_text(OWN_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(havana.UserError, match="unknown model"):
        havana.load_model(tmp_path / "model")
    with pytest.raises(havana.UserError, match="choose among"):
        havana.train_model(tmp_path, tmp_path, model="planted_module:Constant")
    assert "planted_module" not in sys.modules


def test_durations_improve_the_model_and_either_side_may_lack_them(views, model, venues, tmp_path):
    with_durations = add_duration_features(shutil.copytree(views, tmp_path / "views"))
    settings = {"havana_plus": SMALL_ENSEMBLE | {"max_steps": 30}}
    plain, informed = (
        havana.train_model(each, tmp_path / str(n), **settings) for n, each in enumerate([views, with_durations])
    )
    assert informed.metrics["macro_f1"] > plain.metrics["macro_f1"] + 0.05
    assert havana.predict_categories(views, informed).predicted_category.notna().all()
    pd.testing.assert_series_equal(havana.predict_categories(with_durations, model).confidence, venues.confidence)


@pytest.mark.long
def test_unguarded_script_evaluates_own_models_and_their_files_score_alike(views, tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    (tmp_path / "c.yaml").write_text("own:Constant: {class_index: 2, folds: 0}")
    (tmp_path / "script.py").write_text(
        f"import havana, own\nhavana.evaluate_models({str(views)!r}, 'out', folds=[0], workers=1, config='c.yaml', "
        "models=[own.Constant, 'sklearn.naive_bayes:GaussianNB'])"
    )
    run_command("python script.py", tmp_path)
    results = pd.read_csv(tmp_path / "out/results.csv").query("state == 'all'").set_index("model")
    assert results.macro_f1["sklearn.naive_bayes:GaussianNB"] > 0.3
    own_predictions = pd.read_csv(tmp_path / "out/predictions/own.Constant-venue-fold0-seed0.csv")
    assert set(own_predictions.predicted_category) == {"Entertainment"}

    (path,) = tmp_path.glob("out/predictions/sklearn*")
    (scored,) = havana.evaluate_models(views, predictions=path).query("state == 'all'").itertuples()
    assert (scored.fold, scored.macro_f1) == (0, results.macro_f1["sklearn.naive_bayes:GaussianNB"])


def test_predictions_made_elsewhere_are_scored_only_on_whole_folds(views, tmp_path):
    labels = pd.read_parquet(views / "venues").dropna(subset="category")
    table = pd.DataFrame({"Venue ID": labels.venue_id.astype(float), "prediction": labels.category.str.upper()})
    table.to_parquet(tmp_path / "mine.parquet")
    results = havana.evaluate_models(views, tmp_path / "out", predictions=tmp_path / "mine.parquet")
    assert results.query("state == 'all'")[["fold", "macro_f1"]].to_numpy().tolist() == [[fold, 1] for fold in range(5)]
    assert results.plot_scores().axes[0].get_yticklabels()[0].get_text() == "file:mine.parquet"
    fold_sizes = pd.read_csv(tmp_path / "out/folds.csv").venue_fold.value_counts().sort_index()
    assert fold_sizes.tolist() == results.query("state == 'all'").tested.tolist()

    for message, invalid in {
        "lacks 1 of": table[1:],
        "differs from the folds": table.assign(fold=0),
        "conflicting rows": pd.concat([table, table.assign(prediction="Travel")]),
        "needs a header": labels[["venue_id", "category"]],
        "not their indices": table.assign(prediction=1),
    }.items():
        with pytest.raises(havana.UserError, match=message):
            havana.evaluate_models(views, predictions=invalid)


@pytest.mark.parametrize(("name", "message"), [("absent:Model", "cannot import"), ("pathlib:Path", "neither extends")])
def test_invalid_own_model_is_refused(views, name, message):
    with pytest.raises(havana.UserError, match=message):
        havana.evaluate_models(views, models=name)


def test_version_flag_prints_the_installed_version():
    assert run_command("havana --version").stdout == f"havana {havana.__version__}\n"
