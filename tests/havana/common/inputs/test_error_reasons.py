import pytest

from havana.common.inputs.error_reasons import add_redacted_reason
from havana.errors import UserError


@pytest.mark.parametrize("suffix", ["", "/", "/*"])
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("{directory}/user 17.csv is damaged.", "{address} #1 is damaged."),
        ("{directory}/user 17.csv (a (1)/17.csv) is empty.", "{address} #1 is empty."),
        ("cannot use {directory}/user 18.csv: it is missing.", "cannot use {directory}/… See the log."),
        ("9 rows are rejected. For example: 30.2671", "9 rows are rejected."),
    ],
)
def test_reason_names_no_file_below_the_input_and_no_value(tmp_path, suffix, message, expected):
    (tmp_path / "user 17.csv").touch()
    names = {"directory": tmp_path, "address": f"{tmp_path}{suffix}"}
    with pytest.raises(UserError) as raised, add_redacted_reason([names["address"]]):
        raise UserError(message.format(**names))
    assert (str(raised.value), raised.value.reason) == (message.format(**names), expected.format(**names))
