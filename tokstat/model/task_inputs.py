"""Reading what models are scored on: a corpus's text, minimal pairs and multiple-choice questions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstat.corpus import Batch, Corpus, Reading, read_records
from tokstat.corpus.sampling import sample_rows
from tokstat.errors import TokstatError
from tokstat.progress import notice


@dataclass(frozen=True)
class Pair:
    place: str
    """The file and line, for messages."""
    good: str
    bad: str


@dataclass(frozen=True)
class Question:
    text: str
    options: list[str]
    correct: frozenset[int]
    subject: str | None


@dataclass(frozen=True)
class TaskRecord:
    """A record of a pairs or questions file. Its errors name the file and line."""

    place: str
    fields: Mapping[str, Any]

    def error(self, cause: str) -> TokstatError:
        return TokstatError(f"{self.place}: {cause}.")

    def get(self, *names: str) -> Any:
        """Return the first of these fields that is not empty, or None."""
        return next((value for name in names if (value := self.fields.get(name)) not in (None, "")), None)

    def require(self, *names: str) -> Any:
        """Return the first of these fields that is not empty, or raise an error."""
        if (value := self.get(*names)) is None:
            filled = ", ".join(name for name in self.fields if self.get(name) is not None)
            raise self.error(f"{' or '.join(names)} is missing or empty. The record has: {filled}")
        return value

    def text(self, value: Any, what: str) -> str:
        """Return `value` as stripped text, or raise an error that calls it `what`."""
        if type(value) not in (str, int, float) or not str(value).strip():
            raise self.error(f"{what} must be text, and is {value!r:.60}")
        if any("\ud800" <= character <= "\udfff" for character in str(value)):
            raise self.error(f"{what} holds half of a surrogate pair, which is not text. Remove it")
        return str(value).strip()


def batch_per_language(corpus: Corpus) -> dict[str, Batch]:
    """Read a corpus into one batch for each language. Any text that a model can score in a day fits in memory."""
    parts: dict[str, list[Batch]] = {}
    for batch in corpus.batches():
        parts.setdefault(batch.language, []).append(batch)
    whole = {}
    for language, batches in parts.items():
        texts = [text for batch in batches for text in batch.texts]
        documents = [document for batch in batches for document in (() if batch.documents is None else batch.documents)]
        known = len(documents) == len(texts) and documents == sorted(documents)
        records = [record for batch in batches for record in batch.records or ()]
        whole[language] = Batch(language, texts, corpus.name, documents=documents if known else None, records=records)
    return whole


def choose(count: int, reading: Reading) -> list[int]:
    """Return the indexes that --limit and --sample keep of `count` items, in order."""
    first = range(count)[: reading.limit]
    return sample_rows(len(first), reading.sample, reading.seed) if reading.sample else list(first)


def _records(path: str | Path, encoding: str | None) -> Iterator[TaskRecord]:
    for line, fields in read_records(path, encoding):
        yield TaskRecord(f"{path}, line {line}", {str(name).strip().lower(): value for name, value in fields.items()})


def correct_span(sentence: str, start: int, stop: int, correction: str) -> str:
    """Replace a span by its correction. DaLAJ's spans include no spaces, so fix those around added or removed words."""
    left, wrong, right = sentence[:start], sentence[start:stop], sentence[stop:]
    if wrong and correction and wrong[0].isalnum() == correction[0].isalnum():
        return left + correction + right
    for part in (correction.strip(), right.strip()):
        left = left.rstrip() + ("" if part[:1] in ".,:;!?)" else " ") + part
    return left.strip()


def _dalaj_pair(record: TaskRecord) -> Pair | None:
    """Pair an incorrect DaLAJ sentence with its correction. A correct sentence gives None."""
    if record.get("label") == "correct":
        return None
    bad = record.text(record.require("sentence"), "sentence")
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


def _column_pair(record: TaskRecord) -> Pair:
    good, bad = (record.text(record.require(name, f"sentence_{name}"), name) for name in ("good", "bad"))
    return Pair(record.place, good, bad)


def read_pairs(path: str | Path, encoding: str | None = None) -> list[Pair]:
    """Read minimal pairs from the columns good and bad, or from DaLAJ's records."""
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


def _options(record: TaskRecord) -> tuple[list[str], list[str]]:
    """Return the markers (A, B, C by default) and the texts of a question's options."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    columns = {letter.upper(): value for letter in letters if (value := record.get(letter)) is not None}
    listed = record.get("answers", "choices", "options") or columns or record.require("answers", "choices")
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


def _option_named(record: TaskRecord, answer: Any, markers: list[str], options: list[str]) -> int:
    """Return the index of the option that `answer` names, by its marker or its text."""
    typed = str(answer).strip()
    if typed.upper() in markers:
        return markers.index(typed.upper())
    if typed in options and not typed.isdigit():
        return options.index(typed)
    # Files count from 0 or from 1, and a wrong guess would give a wrong score.
    raise record.error(
        f"the answer {typed!r} is neither an option's marker ({', '.join(markers)}) nor its text. "
        "Give the marker, or name the field answer_index if it counts the options from 0"
    )


def _question(record: TaskRecord) -> Question:
    text = record.text(record.require("question"), "question")
    markers, options = _options(record)
    if (index := record.get("answer_index")) is not None:
        if str(index).strip() not in map(str, range(len(options))):
            raise record.error(f"answer_index must be from 0 to {len(options) - 1}, and is {index!r}")
        correct = {int(index)}
    else:
        answers = record.require("correct_answers", "answer")
        answers = answers if isinstance(answers, list) and answers else [answers]
        correct = {_option_named(record, answer, markers, options) for answer in answers}
    subject = record.get("subject")
    return Question(text, options, frozenset(correct), None if subject is None else record.text(subject, "subject"))


def read_questions(path: str | Path, encoding: str | None = None) -> list[Question]:
    """Read multiple-choice questions from a table or a JSON file."""
    if not (questions := list(map(_question, _records(path, encoding)))):
        raise TokstatError(f"{path} holds no questions. Each record needs a question, its choices and the answer.")
    return questions
