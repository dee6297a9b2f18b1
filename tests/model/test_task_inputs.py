import json

import pytest

from tokstat import TokstatError
from tokstat.model.task_inputs import correct_span, read_pairs, read_questions


@pytest.mark.parametrize(
    ("marked", "correction", "expected"),
    [
        ("Hon [läsa] en bok.", "läser", "Hon läser en bok."),
        ("Hon läser []bok.", "en", "Hon läser en bok."),
        ("Hon läser[].", "den", "Hon läser den."),
        ("Ja []hon läser.", ",", "Ja, hon läser."),
        ("Hon läser[]", ".", "Hon läser."),
        ("[]läser.", "Hon", "Hon läser."),
        ("Hon läser [en] boken.", "", "Hon läser boken."),
        ("Hon läser [en].", "", "Hon läser."),
        ("Hon[,] han läser.", "och", "Hon och han läser."),
        ("Hon [och] han och jag.", ",", "Hon, han och jag."),
    ],
)
def test_a_correction_is_spaced_as_a_writer_would(marked, correction, expected):
    sentence = marked.replace("[", "").replace("]", "")
    assert correct_span(sentence, marked.index("["), marked.index("]") - 1, correction) == expected


def test_dalaj_gives_a_pair_for_each_error_that_its_correction_changes(data, caplog):
    path = data / "tasks" / "dalaj-test.jsonl"
    records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    errors = [record["meta"]["confusion_pair"] for record in records if record["label"] == "incorrect"]
    moved = sum(error["incorrect_span"] == error["correction"] for error in errors)
    pairs = read_pairs(path)
    assert len(pairs) == len(errors) - moved
    assert pairs[0].good == records[2]["sentence"] and pairs[0].bad == records[1]["sentence"]
    assert not any("  " in pair.good and "  " not in pair.bad for pair in pairs)


def test_zno_is_read_whole(data):
    questions = read_questions(data / "tasks" / "zno-test.jsonl")
    assert len(questions) == 751 and questions[0].correct == {3}
    assert sum(question.subject == "history-of-ukraine" for question in questions) == 348


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.csv", "\ufeffGood;Bad\r\nDe är här.;Dom är här. \r\n;\r\n".encode()),
        ("pairs.tsv", "id\tbad\tgood\n1\tDom är här.\tDe är här.\n".encode("utf-16")),
        ("pairs.json", '[{"sentence_good": "De är här.", "sentence_bad": "Dom är här."}]'.encode()),
    ],
)
def test_pairs_are_read_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert [(pair.good, pair.bad) for pair in read_pairs(tmp_path / name)] == [("De är här.", "Dom är här.")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("exam.csv", "Question,A,B,C,Answer\nWhich?,x,y,z,b\n"),
        ("exam.jsonl", '{"question": "Which?", "choices": ["x", "y", "z"], "answer": "y"}'),
        ("exam.jsonl", '{"question": "Which?", "choices": ["x", "y", "z"], "answer_index": 1}'),
        ("exam.jsonl", '{"question": "Which?", "options": {"1": "x", "2": "y", "3": "z"}, "answer": 2}'),
    ],
)
def test_questions_are_read_in_the_usual_layouts(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    (question,) = read_questions(tmp_path / name)
    assert (question.text, question.options, question.correct) == ("Which?", ["x", "y", "z"], {1})


SPAN = {"error_span": {"start": 0, "stop": 2}, "confusion_pair": {"incorrect_span": "Dom", "correction": "De"}}


@pytest.mark.parametrize(
    ("read", "record", "message"),
    [
        (read_pairs, {"right": "a", "wrong": "b"}, "line 1: good or sentence_good is missing.* right, wrong"),
        (read_pairs, {"good": "a", "bad": True}, "bad must be text"),
        (read_pairs, {"good": "a", "bad": "\ud800"}, "surrogate"),
        (read_pairs, {"good": "a", "bad": "a"}, "no pair of two different sentences"),
        (read_pairs, {"sentence": "Dom är här.", "meta": SPAN}, "characters 0 to 2 of the sentence are not 'Dom'"),
        (read_pairs, {"sentence": "Dom är här.", "meta": None}, "meta needs error_span"),
        (read_questions, {"question": "?", "choices": ["x"], "answer": "A"}, "two options or more"),
        (read_questions, {"question": "?", "choices": ["x", " "], "answer": "A"}, "an option must be text"),
        (read_questions, {"question": "?", "choices": ["x", "y"], "answer": 1}, "answer_index if it counts"),
        (read_questions, {"question": "?", "choices": ["1", "2"], "answer": 1}, "answer_index if it counts"),
        (read_questions, {"question": "?", "choices": ["x", "y"], "answer_index": 2}, "from 0 to 1"),
        (read_questions, {"question": "?", "choices": ["x", "y"], "correct_answers": []}, "neither an option's"),
    ],
)
def test_a_malformed_record_is_named(read, record, message, tmp_path):
    (tmp_path / "task.jsonl").write_text(json.dumps(record))
    with pytest.raises(TokstatError, match=message):
        read(tmp_path / "task.jsonl")
