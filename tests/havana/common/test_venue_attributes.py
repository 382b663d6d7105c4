import pytest

from havana.common.venue_attributes import choose_output_names, normalize_attribute
from havana.config.settings import load_config


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("\ufeff Cafe\u0301\t\r\n Ro\x07ma\u00a0", "Café Roma"),
        ("می\u200cروم", "می\u200cروم"),
        ("Nan", "Nan"),
        ("nan", None),
        ("\u2003NULL", None),
        ("\0", None),
        ("東" * 199 + " 京", "東" * 199),
    ],
)
def test_normalizes_name(value, expected):
    assert normalize_attribute("name", value) == expected


def test_prefixes_only_colliding_output_names():
    names = ["address", "State", "input_state", "p_value", "fine_category"]
    expected = ["address", "input_State", "input_input_state", "input_p_value", "fine_category"]
    assert list(choose_output_names(names, has_taxonomy=False).values()) == expected
    assert choose_output_names(["fine_category"], has_taxonomy=True) == {"kept_0": "input_fine_category"}


@pytest.mark.parametrize("value", ["b, a,b,", ["b", "a"], ("b", "a")])
def test_keep_columns_is_a_list_or_a_string(value):
    assert load_config(keep_columns=value).input.keep_columns == ["b", "a"]
