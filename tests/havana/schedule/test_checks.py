"""The quality gate's checks, on simulated predictions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import cohen_kappa_score

from havana.schedule import agreement_checks, input_checks, score_checks
from havana.schedule.venue_pairs import VenuePairs

CLASS_FRACTIONS = {"Food": 0.5, "Shop": 0.3, "Park": 0.14, "Bar": 0.03, "Gym": 0.03}


def draw_classes(count, seed):
    return np.random.default_rng(seed).choice(list(CLASS_FRACTIONS), count, p=list(CLASS_FRACTIONS.values()))


def replace_randomly(classes, fraction, seed):
    is_replaced = np.random.default_rng([seed, 1]).random(len(classes)) < fraction
    return np.where(is_replaced, draw_classes(len(classes), [seed, 2]), classes)


def simulate_run(count=5000, kappa=0.5, seed=0, first_id=0):
    """Return predictions whose labels depend only on `first_id`, and whose errors depend on `seed`."""
    labels = draw_classes(count, first_id)
    columns = {"venue_id": np.arange(first_id, first_id + count).astype(str), "category": labels}
    columns |= {"latitude": np.linspace(30, 40, count), "longitude": -100.0, "checkins": 5}
    return pd.DataFrame(columns | {"predicted_category": replace_randomly(labels, 1 - kappa, seed)})


def join_runs(published, new):
    return VenuePairs.join(*(pa.Table.from_pandas(frame) for frame in (published, new)))


def find_reason(published, new):
    """Run the checks, with a published model that predicts from the new views as the new model does."""
    pairs = join_runs(published, new)
    return (
        input_checks.check_venue_ids(pairs)
        or input_checks.check_labels(pairs)
        or input_checks.check_coordinates(pairs, 0)
        or score_checks.check_published_labels(pairs, pairs.new.predictions)
        or score_checks.check_added_labels(pairs)
        or score_checks.check_decay(pairs, 0)[1]
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"category": lambda run: np.roll(run.category, 1)}, "were changed, and the limit is 10%"),
        ({"category": lambda run: replace_randomly(run.category, 0.25, 5)}, "were changed, and the limit is 10%"),
        ({"category": lambda run: run.category.replace({"Bar": "Gym", "Gym": "Bar"})}, "relabelled: Bar to Gym"),
        ({"category": lambda run: run.category.where(run.index % 3 == 0)}, "were removed, and the limit is 20%"),
        ({"category": lambda run: run.category.where(run.category != "Gym")}, "Gym to no label"),
        ({"category": lambda run: run.category.where(run.index % 20 == 0, "Food")}, "Shop to Food"),
        ({"venue_id": lambda run: "x" + run.venue_id}, "the venue ids have changed"),
        ({"latitude": lambda run: run.latitude.round()}, "moved by over 1,000 m"),
        ({"predicted_category": lambda run: replace_randomly(run.category, 0.65, 5)}, "both models are worse"),
    ],
    ids=["shifted", "partly_permuted", "swapped", "lost", "class_lost", "collapsed", "ids", "coordinates", "times"],
)
def test_names_the_cause_of_corrupt_input(changes, expected):
    assert expected in find_reason(simulate_run(), simulate_run().assign(**changes))


@pytest.mark.parametrize("count", [120, 1000, 20_000])
def test_passes_5_percent_of_labels_changed_or_corrected(count):
    noisy = simulate_run(count).assign(category=lambda run: replace_randomly(run.category, 0.07, 9))
    assert find_reason(simulate_run(count), noisy) is None
    assert find_reason(noisy, simulate_run(count)) is None


def test_macro_f1_comparison_allows_for_sampling_error_on_small_data():
    pairs = [join_runs(simulate_run(150, seed=seed), simulate_run(150, seed=seed + 100)) for seed in range(12)]
    scores = [score_checks.compare_macro_f1(p.new.labels, p.new.predictions, p.published.predictions) for p in pairs]
    assert sum(score.published - score.new > score_checks.MAX_MACRO_F1_DROP for score in scores) >= 3
    assert not any(score.is_regression for score in scores)


def test_ignores_spelling_and_order():
    assert (
        find_reason(simulate_run(), simulate_run().assign(category=lambda run: run.category.str.upper())[::-1]) is None
    )


@pytest.mark.parametrize(("kappa", "is_refused"), [(0.5, False), (0.25, False), (0, True)])
def test_refuses_a_new_state_only_if_its_labels_are_random(kappa, is_refused):
    reason = find_reason(simulate_run(), pd.concat([simulate_run(), simulate_run(kappa=kappa, first_id=10_000)]))
    assert "as well as chance" in reason if is_refused else reason is None


def test_passes_added_labels_of_one_class():
    added = simulate_run(first_id=10_000).query("category == 'Shop'")
    assert find_reason(simulate_run(), pd.concat([simulate_run(), added])) is None


def test_refuses_gradual_decay():
    published, baseline_kappa, reasons = simulate_run(), 0, []
    for day in range(1, 11):
        new = published.assign(category=replace_randomly(published.category, 0.04, day))
        assert find_reason(published, new) is None
        baseline_kappa, reason = score_checks.check_decay(join_runs(published, new), baseline_kappa)
        published = new
        reasons.append(reason)
    assert reasons[:3] == [None] * 3
    assert all("gradual decay" in reason for reason in reasons[-3:])


@pytest.mark.parametrize(
    ("label_count", "edited_count", "new_label", "is_refused"),
    [(1, 1, "Zoo", False), (12, 4, "Zoo", False), (12, 8, "Zoo", True), (12, 4, None, False), (3, 3, None, True)],
)
def test_few_labels_may_be_corrected_but_not_lost(label_count, edited_count, new_label, is_refused):
    published = simulate_run().assign(category=lambda run: run.category.where(run.index < label_count))
    new = published.copy()
    new.loc[: edited_count - 1, "category"] = new_label
    assert bool(find_reason(published, new)) == is_refused


def test_ignores_the_spelling_of_names():
    published = simulate_run().assign(name=lambda run: "Café #" + run.venue_id)
    assert input_checks.check_names(join_runs(published, published.assign(name="CAFÉ" + published.venue_id))) is None


def test_agreement_is_kappa_with_sampling_error():
    first, second = np.random.default_rng(0).choice(3, (2, 120), p=[0.7, 0.2, 0.1])
    agreement = agreement_checks.compute_agreement(first, second)
    assert agreement.value == pytest.approx(cohen_kappa_score(first, second))
    assert agreement_checks.check_data_agreement(agreement) is None
    assert agreement_checks.compute_agreement(0 * first, 0 * first).value == 1
    assert agreement_checks.compute_agreement(first[:99], second[:99]) is None
