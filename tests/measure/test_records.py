"""A record of several segments is the unit of overflow and of resampling."""

import json
import random

import pytest

import tokstat
from tokstat.corpus import Reading, joining, open_corpus, reader, sampling


def chat(turns):
    return {"messages": [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(turns)]}


@pytest.fixture
def save(tmp_path):
    def written(records, name="chats.jsonl"):
        text = json.dumps(records) if name.endswith(".json") else "\n".join(map(json.dumps, records))
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


@pytest.fixture(scope="module")
def conversations(sample):
    generator = random.Random(0)
    lines = sample("ukr_Cyrl")
    return [[f"{n} {text}" for text in generator.sample(lines, generator.randint(1, 9))] for n in range(60)]


def test_one_conversation_overflows_and_shows_no_lead(save, sample, load):
    result = tokstat.compare(None, [load("mistral"), load("gpt2")], save([chat(sample("ukr_Cyrl"))]), context=512)
    assert [row["overflow_rate"] for row in result.rows] == [1, 1]
    assert result.details["verdicts"][0]["significant"] is None


@pytest.mark.parametrize("name", ["chats.jsonl", "one-line.json"])
def test_overflow_is_the_share_of_whole_records_whatever_the_batches(name, save, conversations, load, monkeypatch):
    path, mistral = save(list(map(chat, conversations)), name), load("mistral")
    expected = sum(len(mistral.ids(turns).flat) > 300 for turns in conversations) / 60
    result = tokstat.compare(None, [mistral, load("gemma")], path, context=300)
    assert 0.2 < result.rows[0]["overflow_rate"] == expected < 0.8
    monkeypatch.setattr(reader, "BATCH_BYTES", 300)
    monkeypatch.setattr(joining, "BATCH_BYTES", 300)
    assert tokstat.compare(None, [mistral, load("gemma")], path, context=300).render("json") == result.render("json")


@pytest.mark.parametrize("reading", [{"limit": 50}, {"sample": 50}, {"limit": 101, "sample": 47, "seed": 3}])
def test_a_limit_or_a_sample_cuts_one_record_at_most_and_says_which(reading, save, conversations, monkeypatch):
    path = save(list(map(chat, conversations)))

    def records():
        found, cut = {}, set()
        for batch in open_corpus(path, None, Reading(**reading)).batches():
            for number, text in zip(batch.records, batch.texts, strict=True):
                found.setdefault(number, []).append(text)
            cut |= {batch.records[-1]} if batch.cut else set()
        return found, cut

    found, cut = records()
    assert sum(map(len, found.values())) == reading.get("sample", 50)
    assert list(found) == list(range(len(found)))
    assert cut == {number for number, turns in found.items() if turns not in conversations}
    assert len(cut) <= len(reading)
    monkeypatch.setattr(reader, "BATCH_BYTES", 300)
    monkeypatch.setattr(sampling, "BATCH_BYTES", 300)
    monkeypatch.setattr(joining, "BATCH_BYTES", 300)
    assert records() == (found, cut)


def test_a_record_that_is_cut_short_is_not_said_to_fit(save, sample, load):
    path = save([chat(sample("ukr_Cyrl")[:20])] * 5)
    for reading in ({"limit": 42}, {"sample": 42}):
        assert tokstat.compare(None, [load("mistral")], path, context=512, **reading).rows[0]["overflow_rate"] == 1
    assert tokstat.compare(None, [load("mistral")], path, context=512, limit=2).rows[0]["overflow_rate"] is None


def test_the_signature_covers_how_segments_are_grouped(save, sample, load):
    lines = sample("ukr_Cyrl")
    signatures = [
        tokstat.compare(None, [load("mistral")], save([chat(lines[:cut]), chat(lines[cut:])])).signature
        for cut in (10, 11)
    ]
    assert [name for name, value in signatures[0].items() if value != signatures[1][name]] == ["resampling"]
