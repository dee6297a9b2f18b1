"""The text that `tune` trains on, as windows of token ids, and the text that it holds out."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.sampling import Keys, Reservoir, hash_keys, read_with_progress
from tokstat.corpus.shares import Sampling
from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row
from tokstat.model.chats import SegmentEncoder
from tokstat.model.checkpoints import Checkpoint
from tokstat.model.mixture import Indexes, Segments, draw_order, language_shares

PROPORTIONAL = Sampling("proportional")
_Segment = tuple[int, str]
"""A segment's record number and its text."""
_Part = tuple[NDArray[np.int32], Keys, NDArray[np.int32]]
"""A batch's tokens, its segments' hashes, and a row for each array of `Segments`."""


@dataclass(frozen=True)
class Mixed:
    """The segments of a stream in another order, some repeated and some left out. Their tokens are not copied."""

    ends: Indexes
    """Where each segment ends in the new order."""
    shifts: Indexes
    """For each, what to add to a place in the new order to find its token in the stream."""

    @classmethod
    def of(cls, tokens: NDArray[np.int32], order: Indexes) -> Self:
        """`tokens` is the length of each of the stream's segments."""
        ends = np.cumsum(tokens[order], dtype=np.intp)
        return cls(ends, np.cumsum(tokens, dtype=np.intp)[order] - ends)

    def places(self, begin: int, end: int) -> Indexes:
        """Return where the tokens from `begin` to `end` of the new order are in the stream."""
        places = np.arange(begin, end)
        return places + self.shifts[np.searchsorted(self.ends, places, side="right")]


@dataclass(frozen=True)
class TrainingText(torch.utils.data.Dataset[Any]):
    """Windows of `length` tokens from `stream`, each between the tokens `before` and `after`.

    `stream` holds the segments one after another, with the end and start tokens between them. A pass reads it from
    end to end, or as `mixed` says.
    """

    stream: NDArray[np.int32]
    mixed: Mixed | None
    before: list[int]
    after: list[int]
    longest: int
    held_out: list[Batch]
    shares: list[Row]
    """What a pass holds of each language."""
    chats: int = 0
    """How many conversations were put through the chat template."""

    @property
    def tokens(self) -> int:
        """The number of tokens in a pass."""
        return int(self.mixed.ends[-1]) if self.mixed else len(self.stream)

    @property
    def length(self) -> int:
        return min(self.longest, self.tokens)

    def __len__(self) -> int:
        return -(-self.tokens // self.length)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        end = min((index + 1) * self.length, self.tokens)  # the last window overlaps the one before
        places = self.mixed.places(end - self.length, end) if self.mixed else slice(end - self.length, end)
        return {
            "ids": torch.tensor([*self.before, *self.stream[places].tolist(), *self.after]),
            "index": torch.tensor(index),
        }

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(self.stream.data)
        for part in (self.mixed.ends, self.mixed.shifts) if self.mixed else ():
            digest.update(part.data)
        return digest.hexdigest()


def read_training_text(
    corpus: Corpus, student: Checkpoint, length: int, held_out: int | list[Batch], sampling: Sampling = PROPORTIONAL
) -> TrainingText:
    """Encode the corpus, leaving out every segment that equals a held-out one. `sampling` shares out the rest.

    `held_out` is either the held-out text itself, or how many segments of each language to split off the corpus. Those
    are the ones with the lowest hashes, and at most a tenth of the language. A chat counts as one segment,
    which is its last turn.
    """
    if student.kind == "masked":
        before, _, after = student.masking
        separator, length = after, min(length, student.context - len(before) - len(after))
    else:
        before, after = [student.start], []
        separator, length = list(dict.fromkeys([student.end, student.start])), min(length, student.context)
    seed, encoder = corpus.reading.seed, SegmentEncoder(student, separator, bool(corpus.reading.normalize))
    count = held_out if isinstance(held_out, int) else 0
    lowest = defaultdict[str, Reservoir[_Segment]](lambda: Reservoir(count))
    parts, segments = [], Counter[str]()
    for read in read_with_progress(corpus.with_chats().batches(), "Encoding the corpus", corpus.size):
        batch, ids, sizes = encoder.encode(read)
        keys = hash_keys(batch.encoded, seed)
        numbered = list(zip(batch.record_numbers(segments[batch.language]).tolist(), batch.texts, strict=True))
        lowest[batch.language].add(keys, numbered.__getitem__)
        segments[batch.language] += len(batch.texts)
        language = np.full(len(keys), list(segments).index(batch.language))
        facts = np.array([language, sizes, ids.counts], np.int32)
        parts.append((ids.flat.astype(np.int32), keys, facts))
    encoder.report()
    if isinstance(held_out, int):
        held_out = [
            _as_batch(language, reservoir.items()[: max(1, segments[language] // 10)], corpus.name)
            for language, reservoir in lowest.items()
        ]
    excluded = hash_keys((text for batch in held_out for text in batch.encoded), seed)
    stream, kept = _join(parts, excluded, list(segments))
    if len(stream) <= len(separator):
        raise TokstatError(f"{corpus.name} leaves nothing to train on beside the held-out text. Give more text.")
    order = None if sampling == PROPORTIONAL else draw_order(kept, sampling, seed)
    mixed = None if order is None else Mixed.of(kept.tokens, order)
    return TrainingText(stream, mixed, before, after, length, held_out, language_shares(kept, order), encoder.chats)


def _join(parts: list[_Part], excluded: Keys, languages: list[str]) -> tuple[NDArray[np.int32], Segments]:
    """Join the parts without the `excluded` segments. This empties `parts`, to free their memory."""
    for index, (tokens, keys, facts) in enumerate(parts):
        kept = ~np.isin(keys, excluded)
        parts[index] = tokens[kept.repeat(facts[-1])], keys[kept], facts[:, kept]
    stream = np.concatenate([tokens for tokens, _, _ in parts])
    segments = Segments(languages, *np.hstack([facts for _, _, facts in parts]))
    parts.clear()
    return stream, segments


def _as_batch(language: str, segments: list[_Segment], source: str) -> Batch:
    """Put the segments in corpus order, and renumber their records, which confidence intervals resample whole."""
    segments = sorted(segments)
    records = np.unique([record for record, _ in segments], return_inverse=True)[1].tolist()
    return Batch(language, [text for _, text in segments], source, records=records)
