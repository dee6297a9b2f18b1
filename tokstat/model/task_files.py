"""Minimal pairs and multiple-choice questions, from any table or JSON file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstat.corpus import read_records
from tokstat.errors import TokstatError
from tokstat.progress import notice


@dataclass(frozen=True)
class Pair:
    place: str
    good: str
    bad: str


@dataclass(frozen=True)
class Question:
    text: str
    options: list[str]
    correct: frozenset[int]
    subject: str | None


@dataclass(frozen=True)
class Record:
    place: str
    fields: Mapping[str, Any]

    def error(self, cause: str) -> TokstatError:
        return TokstatError(f"{self.place}: {cause}.")

    def get(self, *names: str) -> Any:
        """The first of these fields that is filled."""
        return next((value for name in names if (value := self.fields.get(name)) not in (None, "")), None)

    def need(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            filled = ", ".join(name for name in self.fields if self.get(name) is not None)
            raise self.error(f"{' or '.join(names)} is missing or empty. The record has: {filled}")
        return value

    def text(self, value: Any, what: str) -> str:
        if type(value) not in (str, int, float) or not str(value).strip():
            raise self.error(f"{what} must be text, and is {value!r:.60}")
        if any("\ud800" <= character <= "\udfff" for character in str(value)):
            raise self.error(f"{what} holds half of a surrogate pair, which is not text. Remove it")
        return str(value).strip()


def _records(path: str | Path, encoding: str | None) -> Iterator[Record]:
    for line, fields in read_records(path, encoding):
        yield Record(f"{path}, line {line}", {str(name).strip().lower(): value for name, value in fields.items()})


def correct_span(sentence: str, start: int, stop: int, correction: str) -> str:
    """The sentence with its error mended. DaLAJ's spans hold no spaces, so a word put in or taken out needs its own."""
    left, wrong, right = sentence[:start], sentence[start:stop], sentence[stop:]
    if wrong and correction and wrong[0].isalnum() == correction[0].isalnum():
        return left + correction + right
    for part in (correction.strip(), right.strip()):
        left = left.rstrip() + ("" if part[:1] in ".,:;!?)" else " ") + part
    return left.strip()


def _dalaj_pair(record: Record) -> Pair | None:
    if record.get("label") == "correct":
        return None
    bad = record.text(record.need("sentence"), "sentence")
    sentence, meta = str(record.fields["sentence"]), record.fields["meta"]
    try:
        start, stop = meta["error_span"]["start"], meta["error_span"]["stop"]
        wrong, correction = meta["confusion_pair"]["incorrect_span"] or "", meta["confusion_pair"]["correction"] or ""
    except (KeyError, TypeError) as error:
        raise record.error(
            "meta needs error_span (start, stop) and confusion_pair (incorrect_span, correction), as in DaLAJ"
        ) from error
    spanned = type(start) is type(stop) is int and 0 <= start <= stop <= len(sentence)
    if not spanned or sentence[start:stop] != wrong or not isinstance(correction, str):
        raise record.error(f"characters {start} to {stop} of the sentence are not {wrong!r}. Correct the error_span")
    return Pair(record.place, record.text(correct_span(sentence, start, stop, correction), "the correction"), bad)


def _column_pair(record: Record) -> Pair:
    good, bad = (record.text(record.need(name, f"sentence_{name}"), name) for name in ("good", "bad"))
    return Pair(record.place, good, bad)


def read_pairs(path: str | Path, encoding: str | None = None) -> list[Pair]:
    found = [
        _dalaj_pair(record) if {"sentence", "meta"} <= record.fields.keys() else _column_pair(record)
        for record in _records(path, encoding)
    ]
    pairs = [pair for pair in found if pair and pair.good != pair.bad]
    if not pairs:
        raise TokstatError(f"{path} holds no pair of two different sentences. Give it the columns good and bad.")
    if same := sum(map(bool, found)) - len(pairs):
        notice(f"{path}: {same:,} pairs are left out, since their two sentences are the same.")
    return pairs


def _options(record: Record) -> tuple[list[str], list[str]]:
    """The options' markers and texts."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    columns = {letter.upper(): value for letter in letters if (value := record.get(letter)) is not None}
    listed = record.get("answers", "choices", "options") or columns or record.need("answers", "choices")
    if isinstance(listed, dict):
        marked = list(listed.items())
    elif isinstance(listed, list):
        marked = [
            (item.get("marker", letter), item.get("text")) if isinstance(item, dict) else (letter, item)
            for letter, item in ((chr(ord("A") + index), item) for index, item in enumerate(listed))
        ]
    else:
        marked = []
    if len(marked) < 2:
        raise record.error("a question needs two options or more, in a list named choices or in columns A, B, C")
    return [str(marker).upper() for marker, _ in marked], [record.text(text, "an option") for _, text in marked]


def _option_named(record: Record, answer: Any, markers: list[str], options: list[str]) -> int:
    typed = str(answer).strip()
    if typed.upper() in markers:
        return markers.index(typed.upper())
    if typed in options and not typed.isdigit():
        return options.index(typed)
    # Files count from 0 or from 1, and a wrong guess would give a wrong score.
    raise record.error(
        f"the answer {typed!r} is neither an option's marker ({', '.join(markers)}) nor its words. "
        "Give the marker, or name the field answer_index if it counts the options from 0"
    )


def _question(record: Record) -> Question:
    text = record.text(record.need("question"), "question")
    markers, options = _options(record)
    if (index := record.get("answer_index")) is not None:
        if str(index).strip() not in map(str, range(len(options))):
            raise record.error(f"answer_index must be from 0 to {len(options) - 1}, and is {index!r}")
        correct = {int(index)}
    else:
        answers = record.need("correct_answers", "answer")
        answers = answers if isinstance(answers, list) and answers else [answers]
        correct = {_option_named(record, answer, markers, options) for answer in answers}
    subject = record.get("subject")
    return Question(text, options, frozenset(correct), None if subject is None else record.text(subject, "subject"))


def read_questions(path: str | Path, encoding: str | None = None) -> list[Question]:
    if not (questions := list(map(_question, _records(path, encoding)))):
        raise TokstatError(f"{path} holds no questions. Each record needs a question, its choices and the answer.")
    return questions
