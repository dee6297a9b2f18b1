import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus.file import SEGMENT_BYTES, File
from tokstat.corpus.formats.json_records import json_records

TEXTS = [" Перший\nзапис ", "second"]
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a"])
@pytest.mark.parametrize(
    "content",
    [
        RECORDS,
        json.dumps(RECORDS, indent=2),
        json.dumps(TEXTS),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"version": 1, "data": RECORDS}, indent=1),
        json.dumps({"sentences": RECORDS}),
        json.dumps({"text": TEXTS}),
        json.dumps({"id": {"0": 0, "1": 1}, "text": dict(enumerate(TEXTS))}),
        json.dumps({"a": RECORDS[0], "b": RECORDS[1]}),
    ],
)
def test_strings_are_exact_in_every_layout(write, read, name, content):
    assert read(write(name, content)) == {"und": TEXTS}


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Q", "messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]},
        {"messages": [{"content": [{"type": "image"}, {"type": "text", "text": "Q"}]}, {"content": "A"}]},
        {"messages": [{"role": "assistant", "content": "A", "reasoning_content": "Q"}]},
        {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
        {"messages": json.dumps([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}])},
        {"output": "A", "input": "", "instruction": "Q", "text": "### Q ### A"},
        {"instruction": "Q", "instances": [{"input": "", "output": "A"}]},
        {"prompt": "Q", "completion": "A"},
    ],
)
def test_chat_and_instructions_are_measured_by_their_text(write, read, record, caplog):
    assert read(write("a.jsonl", [record] * 2)) == {"und": ["Q", "A"] * 2}
    assert "Skipped" not in caplog.text


def test_records_with_no_text_are_counted(write, read, caplog):
    assert read(write("a.jsonl", [{"text": "a"}, {"text": None}, {"other": "b"}, {"text": " "}])) == {"und": ["a"]}
    assert "Skipped 2 blank segments (first: a.jsonl, line 2)" in caplog.text
    assert "Skipped 1 record with no field text (first: a.jsonl, line 3)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b\n', "line 3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}', "line 3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text":\n oops}]', "line 4: not valid JSON"),
        ("a.json", "[" * 100_000, "line 1: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\ud83d"}\n', "line 2: the text holds a lone surrogate"),
        ("a.json", "[]", "holds no records"),
    ],
    ids=range(6),
)
def test_faults_are_named_by_line(write, refusal, name, content, message):
    assert message in refusal(write(name, content))


def test_an_overlong_string_is_refused(write, refusal):
    assert "line 2: a segment is over" in refusal(write("a.json", f'["a",\n"{"a" * SEGMENT_BYTES}!"]'))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 1]), st.integers(1, 20))
def test_streaming_equals_the_json_module_wherever_blocks_end(items, indent, size):
    Path("a").write_text(json.dumps(items, indent=indent))
    expected = [item if isinstance(item, dict) else {"text": item} for item in items]
    assert [record for _, record in json_records(File("a", "a"), size)] == expected


def test_real_chat_and_instruction_files(data, read):
    chats = json.loads((data / "files" / "sharegpt.json").read_text("utf-8"))
    turns = [turn["value"] for chat in chats for turn in chat["conversations"]]
    assert read(data / "files" / "sharegpt.json") == {"und": turns}
    tasks = map(json.loads, (data / "files" / "instructions.jsonl").read_text("utf-8").splitlines())
    texts = [text for task in tasks for text in (task["instruction"], *task["instances"][0].values()) if text]
    assert read(data / "files" / "instructions.jsonl") == {"und": texts}


@pytest.mark.parametrize("save", [list, json.dumps, lambda rows: json.dumps({"columns": ["en", "uk"], "data": rows})])
def test_rows_without_column_names_are_not_run_together(write, read, refusal, save):
    assert "--column text" in refusal(write("a.json", save([["Yes.", "Так."], ["No.", "Ні."]])))
    assert read("a.json", column="text") == {"und": ["Yes.", "Так.", "No.", "Ні."]}
    assert read(write("talks.json", save([["a", "b"], ["c", "d", "e"]]))) == {"und": list("abcde")}


def test_a_missing_language_is_unknown_and_not_min_nan(write, read):
    write("a.jsonl", [{"text": "a", "lang": "en"}, {"text": "b", "lang": float("nan")}])
    assert read("a.jsonl", lang_column="lang") == {"eng_Latn": ["a"], "und": ["b"]}
