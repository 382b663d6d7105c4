"""Measures what venue names add. DATA_DIRECTORY holds gowalla_nyc.csv.gz and bandung.csv.gz.

See docs/names.md.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from accuracy import (
    BUILD_VIEWS_SCRIPT,
    CHECKIN_BIN_EDGES,
    FOLDS,
    Workspace,
    is_in_folds,
    map_in_parallel,
    print_scores,
    read_test_predictions,
    run_cases,
    run_command,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from havana.config.settings import Config
from havana.cross_validation.group_keys import read_name_keys
from havana.data.labels import compute_folds, compute_venue_folds, read_labels, resolve_labelling
from havana.data.views import Views
from havana.metrics.scores import compute_macro_f1, compute_reliability, compute_summary_scores
from havana.runtime.distributed import DistributedContext
from havana.training.ensemble import train_model

DATASETS = ("bandung", "gowalla_nyc")
MIN_BIN_VENUES = 300
CONTEXT = DistributedContext()


def build_views(workspace: Workspace, run_name: str, checkins: pd.DataFrame, *flags: object) -> Views:
    input_path, directory = workspace.work_directory / f"{run_name}.csv", workspace.work_directory / run_name / "views"
    if not directory.exists():
        checkins.to_csv(input_path, index=False)
        run_command("spark-submit", BUILD_VIEWS_SCRIPT, "--input", input_path, "--output", directory, *flags)
    return Views.open(directory)


def measure_five_folds(workspace: Workspace) -> None:
    checkins = {dataset: workspace.read_checkins(dataset) for dataset in DATASETS}
    runs = [(f"{dataset}-{fold}", checkins[dataset], [fold]) for dataset in DATASETS for fold in FOLDS]
    results = iter(map_in_parallel(lambda run: workspace.annotate_checkins(*run), runs))
    for dataset in DATASETS:
        print_scores(f"{dataset}, five folds", [next(results) for _ in FOLDS])


def measure_grouped_folds(workspace: Workspace) -> None:
    """Compare the default model with its parts, on folds that keep the venues with one name together."""
    for dataset in DATASETS:
        views = build_views(workspace, dataset, workspace.read_checkins(dataset))
        truth, folds = read_labels(views), compute_folds(read_name_keys(views))
        # A venue without a name gets the prediction of a model trained without names, which `blanked` measures.
        unnamed_views = replace(views, manifest=views.manifest | {"named_venues": 0})
        results = []
        for fold in FOLDS:
            labels, test_mask = read_labels(views, truth.classes, hidden=folds == fold), truth.known & (folds == fold)
            columns = {
                "fold": fold,
                "target": truth.targets[test_mask],
                "checkins": views.read_checkin_counts()[test_mask],
            }
            for name in "names-only", "stpa", "stpa-text", "havana-plus":
                model = train_model(views, labels, Config(model=name), CONTEXT)
                columns[name] = model.predict(views, labels, "pyarrow", CONTEXT, test_mask).argmax(axis=1)
            columns["behaviour only"] = model.predict(unnamed_views, labels, "pyarrow", CONTEXT, test_mask).argmax(1)
            results.append(pd.DataFrame(columns))

        def score_models(venues: pd.DataFrame) -> pd.Series:
            return venues.iloc[:, 3:].apply(lambda predictions: compute_macro_f1(venues["target"], predictions))

        venues = pd.concat(results)
        scores = {"five folds": pd.DataFrame(map(score_models, results)).mean()}
        for checkin_bin, group in venues.groupby(pd.cut(venues["checkins"], CHECKIN_BIN_EDGES), observed=True):
            if len(group) >= MIN_BIN_VENUES:
                scores[f"{checkin_bin} check-ins, {len(group)} venues"] = score_models(group)
        print(f"{dataset}, grouped by name\n{pd.DataFrame(scores).T.round(3).to_string()}", flush=True)


def measure_blanked_names(workspace: Workspace) -> None:
    """Remove half of the names after training, and compare those venues with a model that never had names."""

    def compare_models(dataset: str) -> None:
        checkins, directory = workspace.read_checkins(dataset), workspace.work_directory / f"{dataset}-blanked"
        workspace.annotate_checkins(f"{dataset}-0", checkins, [0])
        blanked_ids = checkins["venue_id"].drop_duplicates().sample(frac=0.5, random_state=0)
        blanked = checkins.assign(
            name=checkins["name"].mask(checkins["venue_id"].isin(blanked_ids), ""),
            category=checkins["category"].mask(is_in_folds(checkins, [0]), ""),
        )
        views, model = build_views(workspace, directory.name, blanked), directory.with_name(f"{dataset}-0") / "model"
        run_command("havana", "predict", "--views", views.directory, "--checkpoint", model, "--output", directory)
        results = {
            "trained with names": read_test_predictions(directory, checkins, [0]),
            "trained without": workspace.annotate_checkins(f"{dataset}-unnamed", checkins.drop(columns="name"), [0]),
        }
        for title, venues in results.items():
            print_scores(f"{dataset}, blanked in fold 0, {title}", [venues[venues["venue_id"].isin(blanked_ids)]])

    map_in_parallel(compare_models, DATASETS)


def measure_unvisited_venues(workspace: Workspace) -> None:
    """Move the venues of fold 0 from the check-ins to an unlabelled venue table."""

    def predict_dataset(dataset: str) -> None:
        checkins, run_name = workspace.read_checkins(dataset), f"{dataset}-unvisited"
        in_fold, table_path = is_in_folds(checkins, [0]), workspace.work_directory / f"{run_name}-venues.csv"
        checkins.drop_duplicates("venue_id")[["venue_id", "latitude", "longitude", "name"]].to_csv(
            table_path, index=False
        )
        workspace.annotate_checkins(run_name, checkins[~in_fold], [], "--venues", table_path)
        venues = read_test_predictions(workspace.work_directory / run_name, checkins, [0])
        print_scores(f"{dataset}, {len(venues)} venues of fold 0 without check-ins", [venues])

    map_in_parallel(predict_dataset, DATASETS)


def build_fine_views(workspace: Workspace) -> Views:
    """Return views of `bandung` with its fine categories as labels, and its own mapping to classes as the taxonomy."""
    checkins, taxonomy_path = workspace.read_checkins("bandung"), workspace.work_directory / "taxonomy.csv"
    taxonomy = checkins[["fine_category", "category"]].drop_duplicates().set_axis(["name", "category"], axis=1)
    taxonomy.to_csv(taxonomy_path, index=False)
    flags = "--columns", "category=fine_category", "--taxonomy", taxonomy_path
    return build_views(workspace, "two-levels", checkins.drop(columns="category"), *flags)


def measure_fine_categories(workspace: Workspace) -> None:
    views = build_fine_views(workspace)
    labelling, folds = resolve_labelling(views, Config()), compute_venue_folds(views)
    truth, results = views.read_venues("category")["category"].to_pandas(), []
    for fold in FOLDS:
        labels = read_labels(views, labelling=labelling, hidden=folds == fold)
        model = train_model(views, labels, Config(), CONTEXT)
        loader = model.create_loader(views, "pyarrow", CONTEXT)
        probabilities = model.predict(views, labels, "pyarrow", CONTEXT, loader=loader)
        probabilities, _ = model.calibration.apply(probabilities, views.read_name_mask())
        classes = probabilities.argmax(axis=1)
        predicted, confidence = model.predict_fine_level(views, labels, loader, classes, probabilities.max(axis=1))
        venues = pd.DataFrame({"target": truth, "predicted": predicted.to_pandas(), "confidence": confidence})
        venues["agrees"] = venues["predicted"].str.casefold().map(labelling.taxonomy) == np.take(model.classes, classes)
        results.append(venues[(folds == fold) & truth.notna()])
    weighted_f1 = [compute_summary_scores(fold["target"], fold["predicted"])["weighted_f1"] for fold in results]
    venues = pd.concat(results)
    reliability = compute_reliability(
        venues["confidence"].to_numpy(), (venues["target"] == venues["predicted"]).to_numpy()
    )
    print(
        f"bandung, {truth.nunique()} categories: weighted F1 {np.mean(weighted_f1):.3f} {np.round(weighted_f1, 3)},",
        f"calibration error {reliability['expected_error']:.3f}, levels agree for {venues['agrees'].mean():.2%}",
    )


def measure_fine_baseline(workspace: Workspace) -> None:
    """Logistic regression on character n-grams."""
    venues = workspace.read_checkins("bandung").drop_duplicates("venue_id")
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2, dtype=np.float32)
    features, targets, scores = vectorizer.fit_transform(venues["name"]), venues["fine_category"].to_numpy(), []
    for fold in FOLDS:
        is_test = is_in_folds(venues, [fold]).to_numpy(bool)
        model = LogisticRegression(C=10, class_weight="balanced", max_iter=200).fit(
            features[~is_test], targets[~is_test]
        )
        scores.append(compute_summary_scores(targets[is_test], model.predict(features[is_test]))["weighted_f1"])
    print(f"bandung, fine categories, n-grams: weighted F1 {np.mean(scores):.3f} {np.round(scores, 3)}")


CASES = {
    "five_folds": measure_five_folds,
    "grouped": measure_grouped_folds,
    "blanked": measure_blanked_names,
    "unvisited": measure_unvisited_venues,
    "fine": measure_fine_categories,
    "fine_baseline": measure_fine_baseline,
}

if __name__ == "__main__":
    run_cases(CASES, __doc__)
