"""What a task and a score are, and the tasks that need only likelihoods: bits per byte, minimal pairs and choices.

A score is a function of per-item counts that are summed, so intervals and tests need no second pass of the model.
"""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, SPACE
from tokstat.corpus import Batch, Corpus
from tokstat.errors import TokstatError
from tokstat.measure.encoding import encode
from tokstat.measure.intervals import Statistic, statistic_interval, statistic_p_value
from tokstat.measure.metrics import Row, loss
from tokstat.measure.tally import Blocks
from tokstat.model.checkpoints import Checkpoint
from tokstat.model.inference import MASK_EVERY, Model, masked_surprisal, surprisal
from tokstat.model.task_inputs import Pair, Question, batch_per_language
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import UNKNOWN, Column, View, label

MODEL = label("model", lambda row: row["model"] + (" †" if row.get("lossy") else ""))


def _ratio(sums: NDArray[np.float64]) -> float:
    return float(sums[0] / sums[1])


@dataclass(frozen=True)
class Score:
    """The counts of each item, and the statistic that turns their sums into a score."""

    counts: NDArray[np.float64]
    """A row for each item, in the order of the file."""
    documents: Sequence[int] | None = None
    """Each item's document, which is resampled as a whole."""
    records: Sequence[int] | None = None
    """Each item's record, such as a conversation. Without documents, a record is resampled as a whole."""
    statistic: Statistic = _ratio

    @cached_property
    def blocks(self) -> NDArray[np.float64]:
        """The counts, summed over the same blocks that `compare` would resample."""
        known = self.records if self.documents is None else self.documents
        units = np.arange(len(self.counts)) if known is None else np.asarray(known)
        sizes = Blocks.of(units, np.ones_like(units), self.documents is not None).units()
        sizes = sizes[sizes > 0]
        return np.add.reduceat(self.counts, np.cumsum(sizes) - sizes)


@dataclass(frozen=True)
class Outcome:
    """One model's scores on one group of a task's items: a language, a subject, or all of them."""

    facts: Row
    scores: dict[str, Score]
    translations: list[str] | None = None

    def row(self, first: "Outcome", seed: int) -> Row:
        """Return the facts, and each score with its 95% interval and the p-value of its difference from `first`."""
        row = dict(self.facts)
        for name, score in self.scores.items():
            value, other = score.statistic(score.counts.sum(axis=0)), first.scores[name]
            low, high = statistic_interval(score.blocks, score.statistic, seed) or (None, None)
            p_value = None if first is self else statistic_p_value(score.blocks, other.blocks, score.statistic, seed)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_p_value": p_value}
        return row


@dataclass(frozen=True)
class Task:
    """One way to score models, on items that have already been read."""

    name: str
    signature: dict[str, Any]
    check: Callable[[Checkpoint], None]
    """Refuses a model that cannot do the task, before any weights are loaded."""
    run: Callable[[Model], list[Outcome]]
    view: Callable[[list[Row]], View]


def hit_rate(
    hits: Sequence[bool], documents: Sequence[int] | None = None, records: Sequence[int] | None = None
) -> Score:
    """Return the score that is the share of true values in `hits`."""
    return Score(np.column_stack([hits, np.ones(len(hits))]), documents, records)


def score_columns(heading: str, name: str, spec: str, rows: Sequence[Row]) -> list[Column]:
    """Return the columns for a score, its interval and, if models were compared, its p-value."""

    def interval(row: Row) -> str:
        return UNKNOWN if row[f"{name}_low"] is None else f"{row[f'{name}_low']:{spec}}–{row[f'{name}_high']:{spec}}"

    def p_value(row: Row) -> str:
        value = row[f"{name}_p_value"]
        return UNKNOWN if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"

    columns = [Column(heading, name, spec), Column("95% interval", interval)]
    if any(row[f"{name}_p_value"] is not None for row in rows):
        columns.append(Column("p", p_value))
    return columns


def hash_json(content: Any) -> str:
    """Hash nested lists of texts and numbers for a signature."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def bits_per_byte(model: Model, batch: Batch, context: int) -> Outcome:
    """Score each segment by itself, and divide the total surprisal by the total UTF-8 bytes.

    For a masked model that is its masked-token loss, which compares only models with the same tokenizer.
    """
    encoding, description = encode(model.checkpoint.tokenizer, batch), f"{model.checkpoint.name}, {batch.language}"
    if model.checkpoint.kind == "masked":
        nats = masked_surprisal(model, encoding.ids.tolist(), description, MASK_EVERY)
    else:
        nats = surprisal(model, encoding.ids.tolist(), context, description)
    sizes = list(map(len, batch.encoded))
    lost, visible = len(encoding.lost), int(np.count_nonzero(CLASSES[batch.code_points] != SPACE))
    facts = {
        "language": batch.language,
        "segments": len(sizes),
        "bytes": sum(sizes),
        "tokens": len(encoding.ids.flat),
        **loss(lost, visible),
    }
    counts = np.column_stack([nats / math.log(2), sizes])
    return Outcome(facts, {"bits_per_byte": Score(counts, batch.documents, batch.records)})


def corpus_task(corpus: Corpus, context: int) -> Task:
    """Read a corpus, and return the task of measuring bits per byte in each of its languages."""
    batches = batch_per_language(corpus).values()

    def run(model: Model) -> list[Outcome]:
        return [bits_per_byte(model, batch, context) for batch in batches]

    def view(rows: list[Row]) -> View:
        scores = score_columns("bits per byte", "bits_per_byte", ".3f", rows)
        notes = ["Lower is better."]
        if any(row["lossy"] for row in rows):
            notes.append(
                "† Lossy: its tokenizer loses over 1% of the characters. They cost no bits, so the figure is too low."
            )
        columns = [MODEL, *scores, Column("tokens", "tokens", ",")]
        return View(f"Bits per byte on {corpus.title}", columns, rows, notes, LANGUAGE)

    digest = hash_json([batch.texts for batch in batches])
    signature = {"corpus": corpus.name, "corpus_hash": digest, "resampling": corpus.resampling}
    return Task("corpus", signature, lambda checkpoint: checkpoint.require("bits per byte", "causal"), run, view)


def _encode_pairs(pairs: Sequence[Pair], checkpoint: Checkpoint) -> list[tuple[int, ...]]:
    """Return the ids of the first good sentence, the first bad one, the second good one, and so on."""
    sentences = [sentence for pair in pairs for sentence in (pair.good, pair.bad)]
    return list(map(tuple, checkpoint.tokenizer.ids(sentences).tolist()))


def _check_pairs(pairs: Sequence[Pair], checkpoint: Checkpoint) -> None:
    """Refuse a masked model that has no mask token, or whose context is too short for a sentence."""
    checkpoint.require("--pairs", "causal", "masked")
    if checkpoint.kind == "causal":
        return
    before, _, after = checkpoint.masking
    room = checkpoint.context - len(before) - len(after)
    for index, ids in enumerate(_encode_pairs(pairs, checkpoint)):
        if len(ids) > room:
            raise TokstatError(
                f"{pairs[index // 2].place}: a sentence of {len(ids):,} tokens, and {checkpoint.name} reads "
                f"{room:,} at most. Shorten or remove the pair."
            )


def _score_pairs(pairs: Sequence[Pair], context: int, model: Model) -> list[Outcome]:
    checkpoint = model.checkpoint
    encoded, description = _encode_pairs(pairs, checkpoint), f"{checkpoint.name}, pairs"
    # Score each distinct sequence once, so that equal ones tie exactly: rounding differs from batch to batch.
    rows = list(map(list, dict.fromkeys(encoded)))
    if checkpoint.kind == "masked":
        method, nats = "pseudo-likelihood", masked_surprisal(model, rows, description)
    else:
        method, nats = "likelihood", surprisal(model, rows, context, description)
    cost = dict(zip(map(tuple, rows), nats, strict=True))
    gaps = [cost[bad] - cost[good] for good, bad in zip(encoded[::2], encoded[1::2], strict=True)]
    facts = {"items": len(gaps), "method": method, "ties": gaps.count(0)}
    return [Outcome(facts, {"accuracy": hit_rate([gap > 0 for gap in gaps])})]


def pairs_task(filename: str, pairs: Sequence[Pair], context: int) -> Task:
    """Return the task of finding the good sentence of each minimal pair more probable than the bad one."""

    def view(rows: list[Row]) -> View:
        scores = score_columns("accuracy", "accuracy", ".1%", rows)
        columns = [MODEL, *scores, Column("ties", "ties", ","), label("by", "method")]
        notes = ["Chance is 50%. A tie counts as wrong."]
        return View(f"{len(pairs):,} minimal pairs of {filename}", columns, rows, notes)

    signature = {"pairs": filename, "pairs_hash": hash_json([(pair.good, pair.bad) for pair in pairs])}
    return Task("pairs", signature, partial(_check_pairs, pairs), partial(_score_pairs, pairs, context), view)


def _answer(questions: Sequence[Question], context: int, model: Model) -> list[int]:
    """Return, for each question, the index of the option that continues it with the least surprisal per byte."""
    rows, given = [], []
    for question in questions:
        texts = [question.text, *(f"{question.text} {option}" for option in question.options)]
        encoded = model.checkpoint.tokenizer.ids(texts).tolist()
        # A token may span the end of the question, so the options are scored from where the encodings first differ.
        shared = takewhile(lambda ids: len(set(ids)) == 1, zip(*encoded, strict=False))
        given += [len(list(shared))] * len(question.options)
        rows += encoded[1:]
    nats = iter(surprisal(model, rows, context, f"{model.checkpoint.name}, choices", given))
    return [
        int(np.argmin([next(nats) / len(f" {option}".encode()) for option in question.options]))
        for question in questions
    ]


def choices_task(filename: str, questions: Sequence[Question], context: int) -> Task:
    """Return the task of answering multiple-choice questions, scored for each subject and then for all."""

    def run(model: Model) -> list[Outcome]:
        answered = list(zip(questions, _answer(questions, context, model), strict=True))
        subjects = sorted({question.subject for question in questions if question.subject})
        groups = [(subject, [item for item in answered if item[0].subject == subject]) for subject in subjects]
        outcomes = []
        for subject, items in [*groups, ("all", answered)]:
            chance = sum(len(question.correct) / len(question.options) for question, _ in items) / len(items)
            accuracy = hit_rate([answer in question.correct for question, answer in items])
            facts = {"subject": subject, "items": len(items), "chance": chance}
            outcomes.append(Outcome(facts, {"accuracy": accuracy}))
        return outcomes

    def view(rows: list[Row]) -> View:
        columns = [MODEL, *score_columns("accuracy", "accuracy", ".1%", rows), Column("chance", "chance", ".1%")]
        subject = label("subject", lambda row: f"{row['subject']} ({row['items']:,})")
        return View(f"Multiple choice on {filename}", columns, rows, group=subject)

    content = [(item.text, item.options, sorted(item.correct), item.subject) for item in questions]
    signature = {"choices": filename, "choices_hash": hash_json(content)}
    return Task("choices", signature, lambda checkpoint: checkpoint.require("--choices", "causal"), run, view)
