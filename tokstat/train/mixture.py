"""The training mixture: each language's share of the budget, the text that fills it, and the held-out text."""

from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np

from tokstat.corpus import Corpus
from tokstat.corpus.sampling import cut_into_passages, read_with_progress, split_held_out
from tokstat.corpus.shares import Sampling, allot
from tokstat.errors import TokstatError

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 500_000
"""About the most that is held out of one language."""
ALL_HELD_OUT_BYTES = 16_000_000
"""About the most that is held out of all languages together."""


@dataclass
class Portion:
    """One language's training text and held-out text."""

    corpus_bytes: int
    training: list[str] = field(default_factory=list)
    training_bytes: int = 0
    available_bytes: int = 0
    """The size of all the language's text that was not held out."""
    held_out: list[str] = field(default_factory=list)
    held_out_bytes: int = 0


def draw_mixture(
    corpus: Corpus, sizes: dict[str, int], sampling: Sampling, budget: int, seed: int, steering: Set[str]
) -> dict[str, Portion]:
    """Read the corpus again, and return each language's portion. No held-out text is trained on or is in `steering`.

    The sizes are known, so each batch gives its share at once, and no reservoir is needed.
    """
    most_held = min(HELD_OUT_BYTES, ALL_HELD_OUT_BYTES / len(sizes))
    held_shares = {language: min(HELD_OUT_SHARE, most_held / size) for language, size in sizes.items()}
    expected = {language: size * (1 - held_shares[language]) for language, size in sizes.items()}
    allotted = allot(expected, sampling, budget)
    # A language may run a little over its allotment, but all of them together never run over the budget.
    slack = budget / sum(allotted.values())
    portions = {language: Portion(size) for language, size in sizes.items()}
    random = np.random.default_rng(seed)

    for batch in read_with_progress(corpus.batches(), "Drawing the training text", sum(sizes.values())):
        language, portion = batch.language, portions[batch.language]
        training, held_out = split_held_out(cut_into_passages(batch), held_shares[language], seed)
        for text in held_out:
            if text.strip() and text not in steering and portion.held_out_bytes < 2 * most_held:
                portion.held_out.append(text)
                portion.held_out_bytes += len(text.encode())
        lengths = np.array([len(text.encode()) for text in training], np.int64)
        # At 2.3 repeats, every segment is used twice and three in ten are used a third time.
        repeats = round(allotted[language] / expected[language], 9)
        offsets = (random.permutation(len(training)) + random.random()) / max(1, len(training))
        drawn = np.repeat(np.arange(len(training)), (repeats + offsets).astype(np.int64))
        drawn = drawn[portion.training_bytes + np.cumsum(lengths[drawn]) <= allotted[language] * slack]
        portion.training += [training[index] for index in drawn.tolist()]
        portion.training_bytes += int(lengths[drawn].sum())
        portion.available_bytes += int(lengths.sum())

    if not any(portion.training for portion in portions.values()):
        raise TokstatError(f"{corpus.name}: no text is left to train on. Give more text, or raise --budget.")
    return portions
