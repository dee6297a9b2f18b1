"""A corpus as windows of token ids to train on, and a few segments of each language held out."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray

from tokstat.corpus import Batch, Corpus
from tokstat.errors import TokstatError
from tokstat.measure.encoding import ask
from tokstat.model.checkpoints import Checkpoint
from tokstat.progress import progress


@dataclass(frozen=True)
class TrainingText(torch.utils.data.Dataset[Any]):
    """Segments lie end to end in `stream`, with the end and start tokens between. Every window opens with `start`."""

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

    `held_out` is either the held-out text itself, or how many segments of each language to split off the corpus.
    """
    count, given = (held_out, []) if isinstance(held_out, int) else (0, held_out)
    joint = list(dict.fromkeys([student.end, student.start]))
    parts, segments = [], Counter[str]()
    lowest: dict[str, dict[int, tuple[int, str]]] = {}
    with progress("Encoding the corpus", corpus.size) as advance:
        for batch in corpus.batches():
            ids = ask(student.tokenizer, student.tokenizer.ids, batch, range(len(batch.texts)))
            hashes = [xxhash.xxh3_64_intdigest(data, corpus.reading.seed) for data in batch.encoded]
            stream = np.insert(ids.flat, ids.bounds[1:].repeat(len(joint)), joint * len(hashes)).astype(np.int32)
            parts.append((stream, np.array(hashes, np.uint64), ids.counts + len(joint)))
            records = batch.record_numbers(segments[batch.language]).tolist()
            numbered = zip(records, batch.texts, strict=True)
            candidates = lowest.get(batch.language, {}) | dict(zip(hashes, numbered, strict=True))
            lowest[batch.language] = dict(sorted(candidates.items())[:count])
            segments[batch.language] += len(hashes)
            advance(len(batch.data))
    held = {language: list(found.items())[: max(1, segments[language] // 10)] for language, found in lowest.items()}
    keys = [hashed for found in held.values() for hashed, _ in found]
    keys += [xxhash.xxh3_64_intdigest(data, corpus.reading.seed) for batch in given for data in batch.encoded]
    excluded = np.array(keys, np.uint64)
    stream = np.concatenate([stream[~np.isin(hashes, excluded).repeat(sizes)] for stream, hashes, sizes in parts])
    if len(stream) <= len(joint):
        raise TokstatError(f"{corpus.name} leaves nothing to train on beside the held-out text. Give more text.")
    if given:
        return TrainingText(stream, student.start, min(length, len(stream)), given)
    batches = []
    for language, found in held.items():
        chosen = sorted(segment for _, segment in found)
        # Intervals resample records, so the segments of one share a number.
        numbers = np.unique([record for record, _ in chosen], return_inverse=True)[1].tolist()
        batches.append(Batch(language, [text for _, text in chosen], corpus.name, records=numbers))
    return TrainingText(stream, student.start, min(length, len(stream)), batches)
