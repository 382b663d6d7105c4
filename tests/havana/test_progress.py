import logging

import pytest

from havana.errors import log, show_progress


@pytest.mark.parametrize(("level", "expected"), [(logging.NOTSET, "working\n"), (logging.WARNING, "")])
def test_progress_is_printed_unless_logging_is_configured(capsys, monkeypatch, level, expected):
    monkeypatch.setattr(log, "propagate", False)  # pytest has handlers on the root logger
    monkeypatch.setattr(log, "handlers", [])
    previous_level = log.level
    log.setLevel(level)
    with show_progress():
        log.info("working")
    actual_state = log.handlers, log.level
    log.setLevel(previous_level)
    assert capsys.readouterr().err == expected
    assert actual_state == ([], level)
