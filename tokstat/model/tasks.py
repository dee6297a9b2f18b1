"""The tasks that likelihood alone decides: bits per byte, minimal pairs and multiple choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from tokstat.characters import CLASSES, SPACE
from tokstat.corpus import Batch, Corpus
from tokstat.errors import TokstatError
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import LOSSY_ABOVE, Row
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.likelihood import pseudo_surprisal, surprisal
from tokstat.model.scores import MODEL, Outcome, Score, content_hash, score_columns, share_of
from tokstat.model.task_files import Pair, Question
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import Column, View, label


def bits_per_byte(checkpoint: Checkpoint, network: Network, batch: Batch, context: int) -> Outcome:
    encoding = encode(checkpoint.tokenizer, batch)
    nats = surprisal(checkpoint, network, encoding.ids.tolist(), context, f"{checkpoint.name}, {batch.language}")
    sizes = list(map(len, batch.encoded))
    lost = len(encoding.lost) / max(1, int(np.count_nonzero(CLASSES[batch.code_points] != SPACE)))
    facts = {
        "language": batch.language,
        "segments": len(sizes),
        "bytes": sum(sizes),
        "tokens": len(encoding.ids.flat),
        "lost_character_rate": lost,
        "lossy": lost > LOSSY_ABOVE,
    }
    counts = np.column_stack([nats / math.log(2), sizes])
    return Outcome(facts, {"bits_per_byte": Score(counts, batch.documents, records=batch.records)})


@dataclass(frozen=True)
class CorpusTask:
    corpus: Corpus
    languages: Sequence[Batch]
    context: int
    name = "corpus"

    def signature(self) -> dict[str, Any]:
        digest = content_hash([batch.texts for batch in self.languages])
        return {"corpus": self.corpus.name, "corpus_hash": digest, "resampling": self.corpus.resampling}

    def check(self, checkpoint: Checkpoint) -> None:
        checkpoint.require_causal("bits per byte")

    def run(self, checkpoint: Checkpoint, network: Network) -> list[Outcome]:
        return [bits_per_byte(checkpoint, network, batch, self.context) for batch in self.languages]

    def view(self, rows: list[Row]) -> View:
        columns = [
            MODEL,
            *score_columns("bits per byte", "bits_per_byte", ".3f", rows),
            Column("tokens", "tokens", ","),
        ]
        lossy = "† Lossy: its tokenizer loses over 1% of the characters, which cost no bits. The figure flatters it."
        notes = ["Lower is better.", *[lossy] * any(row["lossy"] for row in rows)]
        return View(f"Bits per byte on {self.corpus.title}", columns, rows, notes, LANGUAGE)


@dataclass(frozen=True)
class PairsTask:
    source: str
    pairs: Sequence[Pair]
    context: int
    name = "pairs"

    def signature(self) -> dict[str, Any]:
        return {"pairs": self.source, "pairs_hash": content_hash([(pair.good, pair.bad) for pair in self.pairs])}

    def _encode(self, checkpoint: Checkpoint) -> list[tuple[int, ...]]:
        sentences = [sentence for pair in self.pairs for sentence in (pair.good, pair.bad)]
        return list(map(tuple, checkpoint.tokenizer.ids(sentences).tolist()))

    def check(self, checkpoint: Checkpoint) -> None:
        if checkpoint.kind == "causal":
            return
        if checkpoint.wrapped.mask_token is None:
            raise TokstatError(f"{checkpoint.name} has no mask token. Set mask_token in its tokenizer_config.json.")
        room = checkpoint.context - checkpoint.wrapped.num_special_tokens_to_add()
        for index, ids in enumerate(self._encode(checkpoint)):
            if len(ids) > room:
                raise TokstatError(
                    f"{self.pairs[index // 2].place}: a sentence of {len(ids):,} tokens, and {checkpoint.name} reads "
                    f"{room:,} at most. Shorten or remove the pair."
                )

    def run(self, checkpoint: Checkpoint, network: Network) -> list[Outcome]:
        encoded, description = self._encode(checkpoint), f"{checkpoint.name}, pairs"
        # Scored once each, so that sentences with the same tokens tie exactly, whatever batch they would fall in.
        rows = list(map(list, dict.fromkeys(encoded)))
        if checkpoint.kind == "masked":
            method, nats = "pseudo-likelihood", pseudo_surprisal(checkpoint, network, rows, description)
        else:
            method, nats = "likelihood", surprisal(checkpoint, network, rows, self.context, description)
        cost = dict(zip(map(tuple, rows), nats, strict=True))
        gaps = [cost[bad] - cost[good] for good, bad in zip(encoded[::2], encoded[1::2], strict=True)]
        facts = {"items": len(gaps), "method": method, "ties": gaps.count(0)}
        return [Outcome(facts, {"accuracy": share_of([gap > 0 for gap in gaps])})]

    def view(self, rows: list[Row]) -> View:
        columns = [MODEL, *score_columns("accuracy", "accuracy", ".1%", rows), Column("ties", "ties", ",")]
        notes = ["Chance is 50%. A tie counts as wrong."]
        return View(
            f"{len(self.pairs):,} minimal pairs of {self.source}", [*columns, label("by", "method")], rows, notes
        )


@dataclass(frozen=True)
class ChoicesTask:
    source: str
    questions: Sequence[Question]
    context: int
    name = "choices"

    def signature(self) -> dict[str, Any]:
        content = [(item.text, item.options, sorted(item.correct), item.subject) for item in self.questions]
        return {"choices": self.source, "choices_hash": content_hash(content)}

    def check(self, checkpoint: Checkpoint) -> None:
        checkpoint.require_causal("--choices")

    def _hits(self, checkpoint: Checkpoint, network: Network) -> list[bool]:
        """Whether the option that costs least per byte, as the question's continuation, is a correct one."""
        rows, given = [], []
        for question in self.questions:
            texts = [question.text, *(f"{question.text} {option}" for option in question.options)]
            encoded = checkpoint.tokenizer.ids(texts).tolist()
            # A token may span the joint, so the options start where the encodings part.
            shared = takewhile(lambda ids: len(set(ids)) == 1, zip(*encoded, strict=False))
            given += [len(list(shared))] * len(question.options)
            rows += encoded[1:]
        nats = iter(surprisal(checkpoint, network, rows, self.context, f"{checkpoint.name}, choices", given))
        return [
            int(np.argmin([next(nats) / len(f" {option}".encode()) for option in question.options])) in question.correct
            for question in self.questions
        ]

    def run(self, checkpoint: Checkpoint, network: Network) -> list[Outcome]:
        marked = list(zip(self.questions, self._hits(checkpoint, network), strict=True))
        subjects = sorted({question.subject for question in self.questions if question.subject})
        groups = [(subject, [item for item in marked if item[0].subject == subject]) for subject in subjects]
        outcomes = []
        for subject, items in [*groups, ("all", marked)]:
            chance = sum(len(question.correct) / len(question.options) for question, _ in items) / len(items)
            facts = {"subject": subject, "items": len(items), "chance": chance}
            outcomes.append(Outcome(facts, {"accuracy": share_of([hit for _, hit in items])}))
        return outcomes

    def view(self, rows: list[Row]) -> View:
        columns = [MODEL, *score_columns("accuracy", "accuracy", ".1%", rows), Column("chance", "chance", ".1%")]
        subject = label("subject", lambda row: f"{row['subject']} ({row['items']:,})")
        return View(f"Multiple choice on {self.source}", columns, rows, group=subject)
