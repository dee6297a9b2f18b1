"""The text that `tune` trains on, as windows of token ids, and the text that it holds out."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.sampling import Reservoir, hash_keys, read_with_progress
from tokstat.errors import TokstatError
from tokstat.measure.encoding import ask
from tokstat.model.checkpoints import Checkpoint

_Segment = tuple[int, str]
"""A segment's record number and its text."""


@dataclass(frozen=True)
class TrainingText(torch.utils.data.Dataset[Any]):
    """Windows of `length` tokens from `stream`, each with the token `start` put in front.

    `stream` holds the segments one after another, with the end and start tokens between them.
    """

    stream: NDArray[np.int32]
    start: int
    length: int
    held_out: list[Batch]

    def __len__(self) -> int:
        return -(-len(self.stream) // self.length)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        end = min((index + 1) * self.length, len(self.stream))  # the last window overlaps the one before
        return {"ids": torch.tensor([self.start, *self.stream[end - self.length : end].tolist()])}

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.stream.data)


def read_training_text(corpus: Corpus, student: Checkpoint, length: int, held_out: int | list[Batch]) -> TrainingText:
    """Encode the corpus, leaving out every segment that equals a held-out one.

    `held_out` is either the held-out text itself, or how many segments of each language to split off the corpus. Those
    are the ones with the lowest hashes, and at most a tenth of the language.
    """
    separator, seed = list(dict.fromkeys([student.end, student.start])), corpus.reading.seed
    count = held_out if isinstance(held_out, int) else 0
    lowest = defaultdict[str, Reservoir[_Segment]](lambda: Reservoir(count))
    parts, segments = [], Counter[str]()
    for batch in read_with_progress(corpus.batches(), "Encoding the corpus", corpus.size):
        ids = ask(student.tokenizer, student.tokenizer.ids, batch, range(len(batch.texts)))
        tokens = np.insert(ids.flat, ids.bounds[1:].repeat(len(separator)), separator * len(batch.texts))
        keys = hash_keys(batch.encoded, seed)
        parts.append((tokens.astype(np.int32), keys, ids.counts + len(separator)))
        numbered = list(zip(batch.record_numbers(segments[batch.language]).tolist(), batch.texts, strict=True))
        lowest[batch.language].add(keys, numbered.__getitem__)
        segments[batch.language] += len(batch.texts)
    if isinstance(held_out, int):
        held_out = [
            _as_batch(language, reservoir.items()[: max(1, segments[language] // 10)], corpus.name)
            for language, reservoir in lowest.items()
        ]
    excluded = hash_keys((text for batch in held_out for text in batch.encoded), seed)
    stream = np.concatenate([tokens[~np.isin(keys, excluded).repeat(sizes)] for tokens, keys, sizes in parts])
    if len(stream) <= len(separator):
        raise TokstatError(f"{corpus.name} leaves nothing to train on beside the held-out text. Give more text.")
    return TrainingText(stream, student.start, min(length, len(stream)), held_out)


def _as_batch(language: str, segments: list[_Segment], source: str) -> Batch:
    """Put the segments in corpus order, and renumber their records, which confidence intervals resample whole."""
    segments = sorted(segments)
    records = np.unique([record for record, _ in segments], return_inverse=True)[1].tolist()
    return Batch(language, [text for _, text in segments], source, records=records)
