"""Learn BPE merges over units with the tokenizers library's trainer."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tokstat.progress import progress

MAX_SYMBOLS = 32
"""The most symbols in a token."""
FEED_BUDGET = 50_000_000
"""The most symbols that repeats may add to what the trainer reads. Its pair counts have 32 bits."""
_REPEATS = 500


def rescale(counts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Scale the counts down to fit the budget. None grows, so a pair that was seen once still counts as once."""
    total = float(counts.astype(np.float64) @ lengths)
    return np.asarray(np.ceil(counts * min(1.0, FEED_BUDGET / total)), np.int64)


def learn_merges(units: Mapping[str, int], count: int) -> tuple[list[tuple[str, str]], int]:
    """Return up to `count` merges in order, and the number of symbols that the trainer read."""
    if not units:
        return [], 0
    lengths = np.fromiter(map(len, units), np.int64)
    weights = rescale(np.fromiter(units.values(), np.int64), lengths)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=len(set("".join(units))) + min(count, int(lengths.sum())),
        min_frequency=2,
        max_token_length=MAX_SYMBOLS,
        show_progress=False,
    )
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit(" ")
    # The trainer takes strings, not counts, and reports no progress. It reads a unit's repeats twice as fast when they
    # are in one string.
    strings = (
        f"{unit} " * min(_REPEATS, weight - done)
        for unit, weight in zip(units, weights.tolist(), strict=True)
        for done in range(0, weight, _REPEATS)
    )
    with progress("learning merges", unit="s") as advance, ThreadPoolExecutor(1) as pool:
        training = pool.submit(learner.train_from_iterator, strings, trainer)
        while wait([training], timeout=1).not_done:
            advance(1)
        training.result()
    merges = json.loads(learner.to_str())["model"]["merges"]
    return [(left, right) for left, right in merges], int(weights @ lengths)
