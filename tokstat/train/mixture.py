"""The training mixture: each language's share of the budget, the text that fills it, and the held-out text."""

import math
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

import numpy as np

from tokstat.corpus import Corpus
from tokstat.corpus.sampling import cut_into_passages, read_with_progress, split_held_out
from tokstat.errors import TokstatError, suggest

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 500_000
"""About the most that is held out of one language."""
ALL_HELD_OUT_BYTES = 16_000_000
"""About the most that is held out of all languages together."""
_DEFAULT_VALUES = {"proportional": None, "alpha": 0.3, "unimax": 4.0, "parity": None}


@dataclass(frozen=True)
class Sampling:
    """The --sampling option: how the languages share the training text."""

    method: str
    value: float | None = None
    """For `alpha`, the exponent. For `unimax`, how many times a language's text may be used."""

    def __str__(self) -> str:
        return self.method if self.value is None else f"{self.method}:{self.value:g}"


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


def parse_sampling(typed: str) -> Sampling:
    """Read a value of --sampling, such as `alpha:0.3`."""
    method, colon, number = (part.strip() for part in typed.lower().partition(":"))
    if method not in _DEFAULT_VALUES or (colon and _DEFAULT_VALUES[method] is None):
        raise TokstatError(
            f"--sampling {typed} is not proportional, alpha[:EXPONENT], unimax[:REPEATS] or parity."
            + suggest(typed, _DEFAULT_VALUES)
        )
    if not colon:
        return Sampling(method, _DEFAULT_VALUES[method])
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if method == "alpha" and not 0 <= value <= 1:
        raise TokstatError(f"--sampling {typed}: the exponent is from 0 (even) to 1 (proportional), as in alpha:0.3.")
    if method == "unimax" and not 1 <= value < math.inf:
        raise TokstatError(f"--sampling {typed}: the cap on repeats is a number from 1 up, as in unimax:4.")
    return Sampling(method, value)


def allot(sizes: Mapping[str, float], sampling: Sampling, budget: float) -> dict[str, float]:
    """Return each language's bytes of training text. They sum to the budget, or to the corpus's size if less.

    >>> allot({"big": 90, "small": 10}, Sampling("unimax", 2), 100)
    {'big': 80.0, 'small': 20}
    """
    total = min(budget, sum(sizes.values()))
    if sampling.method == "unimax":
        return _unimax(sizes, total, sampling.value or 1)
    if sampling.method == "parity":
        # The parity trainer never compares one language's counts with another's, so repeating text would not help.
        return _unimax(sizes, total, 1)
    weights = {language: size ** (1 if sampling.value is None else sampling.value) for language, size in sizes.items()}
    return {language: total * weight / sum(weights.values()) for language, weight in weights.items()}


def _unimax(sizes: Mapping[str, float], total: float, repeats: float) -> dict[str, float]:
    """UniMax (Chung et al. 2023): smallest first, each language gets an even share of what is left, up to its cap."""
    allotted = dict(sizes)
    for done, language in enumerate(sorted(sizes, key=sizes.__getitem__)):
        allotted[language] = min(total / (len(sizes) - done), sizes[language] * repeats)
        total -= allotted[language]
    return allotted


def language_sizes(corpus: Corpus) -> dict[str, int]:
    """Read the corpus, and return each language's size in bytes."""
    sizes: Counter[str] = Counter()
    for batch in read_with_progress(corpus.batches(), "Measuring the corpus", corpus.size):
        sizes[batch.language] += sum(map(len, batch.encoded))
    return dict(sizes)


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
