import pyarrow as pa
import pytest

from havana.config.settings import Config
from havana.cross_validation.grid import Grid, plan_trials
from havana.errors import UserError
from havana.models import MODELS


def create_labelled_venues(**categories_by_state):
    return pa.Table.from_pylist(
        [{"state": state, "category": name} for state, names in categories_by_state.items() for name in names]
    )


def test_per_state_skips_states_with_too_few_labels_or_one_class():
    venues = create_labelled_venues(TX="ab" * 50, FL="ab" * 49, CA="a" * 200, AK="abc" * 40)
    trials = plan_trials(Grid(models="majority", folds="0", per_state=True), Config(), [], venues)
    assert [trial.state for trial in trials] == ["AK", "TX"]


def test_per_state_fails_without_any_trainable_state():
    with pytest.raises(UserError, match="--per-state requires 100 labelled venues and 2 classes"):
        plan_trials(Grid(per_state=True), Config(), [], create_labelled_venues(FL="ab"))


@pytest.mark.parametrize(
    ("flag", "swept_models", "expected"),
    [("k-fn", ["trees"], "k-fn"), (None, ["trees"], "trees"), (None, [], "stpa")],
)
def test_models_come_from_flag_then_sweep_then_config(flag, swept_models, expected):
    trials = plan_trials(Grid(models=flag), Config(model="stpa"), swept_models, create_labelled_venues())
    assert [trial.config.model for trial in trials] == [expected] * 5


@pytest.mark.parametrize("has_names", [False, True])
def test_all_includes_name_protocol_and_name_models_only_with_names(has_names):
    for models in (None, "all"):
        trials = plan_trials(Grid(models, protocols="all"), Config(), [], create_labelled_venues(), has_names)
        assert ("name" in {trial.protocol for trial in trials}) == has_names
        omitted_models = MODELS.keys() - {trial.config.model for trial in trials}
        assert omitted_models == (set() if has_names else {"names-only", "stpa-text"})


@pytest.mark.parametrize(
    ("grid", "expected"),
    [(Grid("stpa", protocols="name"), "--protocol name"), (Grid("stpa,stpa-text"), "the model stpa-text")],
)
def test_explicit_request_for_names_fails_on_views_without_names(grid, expected):
    with pytest.raises(UserError, match=f"{expected} requires venue names"):
        plan_trials(grid, Config(), [], create_labelled_venues(), has_names=False)
