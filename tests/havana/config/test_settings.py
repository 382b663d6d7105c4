import pytest

from havana.config.models import MODEL_CONFIGS
from havana.config.settings import Config, load_config
from havana.errors import UserError
from havana.models import MODELS
from tests.commands import ROOT


def test_flags_override_file_and_file_overrides_defaults(tmp_path):
    (tmp_path / "config.yaml").write_text("model: havana-plus\nseed: 3\nhavana: {learning_rate: 1e-4}")
    config = load_config(tmp_path / "config.yaml", model="havana", reader=None)
    assert (config.model, config.seed, config.training.learning_rate) == ("havana", 3, 1e-4)
    assert config.training.batch_size == Config().havana.batch_size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("havana: {epoch: 3}", "unknown key havana.epoch"),
        ("sead: 1", "unknown key sead"),
        ("views: {graph_size: 1}", "views.graph_size is 1"),
        ("havana: {members: 11}", "at least members"),
        ("trees: {round: 3}", "unknown key trees.round"),
        ("m_gat: {epochs: 3}", "m-gat takes the settings of havana"),
        ("model: havanna", "'havanna'.*havana-plus"),
        ("a: [", "not valid YAML"),
        ("- a", "key: value"),
    ],
)
def test_error_names_invalid_setting(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "config.yaml").check_sections()


def test_paper_config_applies_to_ablations_and_pgc_nn():
    config = load_config(ROOT / "conf" / "paper.yaml")
    assert (config.model, config.training.epochs, config.training.patience) == ("havana", 80, None)
    assert config.views == Config().views
    assert [config.with_overrides(model=model).training.epochs for model in ("pgc-nn", "m-gat")] == [80, 80]


def test_every_model_has_config_class():
    assert list(MODEL_CONFIGS) == list(MODELS)


def test_every_setting_is_documented():
    """An `input` setting may be documented as the flag of the same name."""
    manual = (ROOT / "docs" / "configuration.md").read_text()
    input_manual = "".join(path.read_text() for path in [*ROOT.glob("docs/input*.md"), ROOT / "docs/gps.md"])
    for section, value in Config().model_dump().items():
        for key in value if value and isinstance(value, dict) else [section]:
            assert f"`{key}`" in manual or (section == "input" and f"`--{key.replace('_', '-')}" in input_manual), key
    for config_type in MODEL_CONFIGS.values():
        assert all(f"`{key}`" in manual for key in config_type.model_fields)
