"""ICU finds the same words and graphemes in a process of its own, and that process does not outlive the count."""

import sys
from contextlib import closing

import numpy as np
import pytest
from icu4py import breakers

import tokstat
from tokstat.measure import icu, icu_script
from tokstat.measure.icu import IcuProcesses, find_starts

THAI = "ภาษาไทยไม่มีช่องว่าง".encode("utf-32-le")


@pytest.fixture
def started(monkeypatch):
    """The processes that have been started. Text of any length goes to one."""
    processes, start = [], icu._start
    monkeypatch.setattr(icu, "OWN_PROCESS_CHARACTERS", 0)
    monkeypatch.setattr(icu, "_start", lambda: processes.append(start()) or processes[-1])
    return processes


@pytest.mark.parametrize("breaker", ["WordBreaker", "CharacterBreaker"])
def test_the_starts_cut_a_text_into_icus_own_pieces(breaker, awkward, sample):
    for text in [*awkward(200), *sample("tha_Thai"), "𠮷野家で😀👩‍👩‍👧食べる𠮷"]:
        starts = find_starts(breaker, np.frombuffer(text.encode("utf-32-le"), np.uint32)).tolist()
        pieces = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
        assert pieces == list(getattr(breakers, breaker)(text, ""))


def test_one_process_answers_for_every_text(awkward, started, monkeypatch):
    texts = [text.encode("utf-32-le") for text in [*awkward(50), "".join(awkward(20_000))]]
    expected = [icu_script.utf16_starts("WordBreaker", text) for text in texts]
    monkeypatch.delattr(icu_script, "utf16_starts")
    with closing(IcuProcesses(2)) as processes:
        assert [processes.utf16_starts("WordBreaker", text) for text in texts] == expected
    assert len(started) == 1 and started[0].poll() is not None


def test_the_words_are_still_found_after_the_process_is_killed(started):
    with closing(IcuProcesses(1)) as processes:
        before = processes.utf16_starts("WordBreaker", THAI)
        started[0].kill()
        assert [processes.utf16_starts("WordBreaker", THAI) for _ in range(2)] == [before, before]


@pytest.mark.parametrize("python", [None, "no-such-python"])
def test_the_words_are_still_found_if_no_process_can_start(python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    with closing(IcuProcesses(1)) as processes:
        assert processes.utf16_starts("WordBreaker", THAI) == icu_script.utf16_starts("WordBreaker", THAI)


def test_a_count_gives_the_same_with_processes_and_ends_them(load, started, monkeypatch):
    with_processes = tokstat.compare("tha,hin", load("mistral"), "sample", metrics="all")
    assert started and all(process.poll() is not None for process in started)
    monkeypatch.setattr(icu, "OWN_PROCESS_CHARACTERS", sys.maxsize)
    assert with_processes.rows == tokstat.compare("tha,hin", load("mistral"), "sample", metrics="all").rows
