import io
import sys
import time

from tqdm import std

from tokstat.progress import progress


def test_long_work_reports_whole_lines_to_a_log_and_quick_work_nothing(monkeypatch):
    now = [0.0]
    for module in (std, time):
        monkeypatch.setattr(module, "time", lambda: now[0])
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with progress("quick", 4, "part") as advance:
        advance(4)
    with progress("long", 4, "part") as advance:
        for _ in range(2):
            now[0] += 60
            advance(1)
    assert sys.stderr.getvalue() == "long: 25% 1/4 [01:00<03:00]\nlong: 50% 2/4 [02:00<02:00]\n"
