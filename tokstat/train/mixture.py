"""A corpus of any size, as a bounded mixture of training text and a bounded held-out part."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

import numpy as np

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.sampling import split_held_out
from tokstat.errors import TokstatError
from tokstat.progress import progress
from tokstat.train.sampling import Sampling, allot

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 500_000
"""For a language, at most; with many languages, less."""
ALL_HELD_OUT_BYTES = 16_000_000
MAX_SEGMENT = 2000
# A book on one line could be neither sampled nor held out in part. Cuts fall before a space where there is one.
_PART = re.compile(rf".{{1,{MAX_SEGMENT}}}(?=\s|\Z)|.{{1,{MAX_SEGMENT}}}", re.DOTALL)


@dataclass
class Portion:
    """One language's part of the mixture."""

    corpus_bytes: int
    training: list[str] = field(default_factory=list)
    training_bytes: int = 0
    available_bytes: int = 0
    """Of the text that was not held out."""
    held_out: list[str] = field(default_factory=list)
    held_out_bytes: int = 0


def cut_segments(texts: list[str]) -> list[str]:
    if max(map(len, texts), default=0) <= MAX_SEGMENT:
        return texts
    return [part for text in texts for part in _PART.findall(text) if part.strip()]


def _batches(corpus: Corpus, description: str, total: int | None) -> Iterator[Batch]:
    with progress(description, total) as advance:
        for batch in corpus.batches():
            yield batch
            advance(sum(map(len, batch.encoded)))


def measure_languages(corpus: Corpus) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for batch in _batches(corpus, "Measuring the corpus", corpus.size):
        sizes[batch.language] += sum(map(len, batch.encoded))
    return dict(sizes)


def draw_mixture(
    corpus: Corpus, sizes: dict[str, int], sampling: Sampling, budget: int, seed: int, steering: Set[str]
) -> dict[str, Portion]:
    """Read the corpus again, and draw from all of it. No held-out segment is trained on or is among `steering`."""
    most_held = min(HELD_OUT_BYTES, ALL_HELD_OUT_BYTES / len(sizes))
    held_shares = {language: min(HELD_OUT_SHARE, most_held / size) for language, size in sizes.items()}
    expected = {language: size * (1 - held_shares[language]) for language, size in sizes.items()}
    allotted = allot(expected, sampling, budget)
    # A draw may run a little over its allotment, but the draws together never run over the budget.
    slack = budget / sum(allotted.values())
    portions = {language: Portion(size) for language, size in sizes.items()}
    random = np.random.default_rng(seed)

    for batch in _batches(corpus, "Drawing the training text", sum(sizes.values())):
        language, portion = batch.language, portions[batch.language]
        training, held_out = split_held_out(Batch(language, cut_segments(batch.texts)), held_shares[language], seed)
        for text in held_out:
            if text not in steering and portion.held_out_bytes < 2 * most_held:
                portion.held_out.append(text)
                portion.held_out_bytes += len(text.encode())
        lengths = np.array([len(text.encode()) for text in training], np.int64)
        # At 2.3 repeats every segment is used twice, and three in ten a third time.
        luck = (random.permutation(len(training)) + random.random()) / max(1, len(training))
        copies = (round(allotted[language] / expected[language], 9) + luck).astype(np.int64)
        drawn = np.repeat(np.arange(len(training)), copies)
        drawn = drawn[portion.training_bytes + np.cumsum(lengths[drawn]) <= allotted[language] * slack]
        portion.training += [training[index] for index in drawn.tolist()]
        portion.training_bytes += int(lengths[drawn].sum())
        portion.available_bytes += int(lengths.sum())

    if not any(portion.training for portion in portions.values()):
        raise TokstatError(f"{corpus.name}: no text is left to train on. Give more text, or raise --budget.")
    return portions
