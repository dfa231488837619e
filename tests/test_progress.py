"""Progress in a log file."""

import time

from snn_base import progress as module


def test_nested_bars_leave_no_escape_codes_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr(module, "_QUICK_S", 0.01)
    monkeypatch.setattr(module, "_LOG_PAUSE_S", 0.01)
    said, deadline_s = "", time.monotonic() + 60
    with module.progress("Outer", 2), module.progress("Inner", 2):
        while not ("Outer" in said and "Inner" in said) and time.monotonic() < deadline_s:
            time.sleep(0.01)
            said += capsys.readouterr().err
    said += capsys.readouterr().err
    assert "Inner:" in said
    assert "\x1b" not in said
